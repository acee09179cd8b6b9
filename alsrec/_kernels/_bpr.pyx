"""Stochastic gradient steps for Bayesian personalised ranking.

A triple of a user x, a seen item (y_i, b_i) and an unseen item (y_j, b_j) costs

    -ln sigmoid(x.(y_i - y_j) + b_i - b_j) + reg / 2 * (the squares of all five).
"""

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport exp, fabs, log
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from ._random cimport below
from ._row cimport LINE
from ._vectors cimport axpy, dot, prefetch

cdef enum:
    AHEAD = 6  # triples between a prefetch and its use
    DRAWS = 16  # seen and unseen columns in one step of fold-in

cdef struct Triple:
    int32_t user, seen, unseen


cdef inline int32_t absent(
    int32_t rank, const int32_t* present, Py_ssize_t n, Py_ssize_t stride
) noexcept nogil:
    """The whole number of this `rank` among those missing from n > 0 ascending ones."""
    cdef Py_ssize_t half, low = 0
    while n > 1:
        half = n >> 1
        low += half * (present[(low + half) * stride] - (low + half) <= rank)
        n -= half
    return <int32_t> (rank + low + (present[low * stride] - low <= rank))


cdef inline void prefetch_row(const floating* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(min(width * sizeof(floating) // LINE, 8)):
        prefetch(<const char*> row + line * LINE)


cdef void complete_block(
    Triple* block, Py_ssize_t n, const int32_t* items, Py_ssize_t n_items, uint64_t* state
) noexcept nogil:
    """Turn runs of (user, place among `items`) into shuffled triples."""
    cdef Py_ssize_t j, start = 0, stop = 0, run
    while start < n:
        while stop < n and block[stop].user == block[start].user:
            stop += 1
        run = stop - start
        for j in range(start, stop):
            block[j].unseen = -1 if run == n_items else items[
                absent(below(state, n_items - run), &block[start].seen, run, 3)
            ]
        start = stop
    for j in range(n):
        block[j].seen = items[block[j].seen]
        start = below(state, j + 1)
        block[j], block[start] = block[start], block[j]


def draw_triples(
    const int64_t[::1] indptr, const int32_t[::1] indices,
    const int32_t[::1] users, const int64_t[::1] user_bounds,
    const int32_t[::1] items, const int64_t[::1] item_bounds,
    const uint8_t[::1] item_group, const int32_t[::1] item_place,
    const int64_t[::1] offsets, const uint64_t[::1] seeds,
    int32_t[:, ::1] out, int64_t[:, :, ::1] blocks, int n_threads,
):
    """Write a triple for each entry, and the (start, stop) of each block into zeroed `blocks`.

    `users` and `items` ascend within each group. A user group's triples start at its offset.
    """
    cdef Triple* triples = <Triple*> &out[0, 0]
    cdef Py_ssize_t g, h, u, j, place, n_groups = blocks.shape[0]
    cdef uint64_t state
    for g in prange(n_groups, nogil=True, schedule="dynamic", num_threads=n_threads):
        for u in range(user_bounds[g], user_bounds[g + 1]):
            for j in range(indptr[users[u]], indptr[users[u] + 1]):
                blocks[g, item_group[indices[j]], 1] += 1
        place = offsets[g]
        for h in range(n_groups):
            blocks[g, h, 0] = place
            place = place + blocks[g, h, 1]
            blocks[g, h, 1] = blocks[g, h, 0]
        for u in range(user_bounds[g], user_bounds[g + 1]):
            for j in range(indptr[users[u]], indptr[users[u] + 1]):
                h = item_group[indices[j]]
                place = blocks[g, h, 1]
                blocks[g, h, 1] = place + 1
                triples[place].user = users[u]
                triples[place].seen = item_place[indices[j]]
        state = seeds[g]
        for h in range(n_groups):
            complete_block(
                triples + blocks[g, h, 0], blocks[g, h, 1] - blocks[g, h, 0],
                &items[0] + item_bounds[h], item_bounds[h + 1] - item_bounds[h], &state,
            )


cdef inline floating lead(
    const floating* x, const floating* seen, const floating* unseen, Py_ssize_t width
) noexcept nogil:
    cdef floating total = 0
    cdef Py_ssize_t f
    for f in range(width):
        total += x[f] * (seen[f] - unseen[f])
    return total


cdef inline void separate(
    floating* user, floating* seen, floating* unseen, Py_ssize_t width, floating step, floating keep
) noexcept nogil:
    cdef floating* restrict x = user
    cdef floating* restrict y = seen
    cdef floating* restrict z = unseen
    cdef floating before
    cdef Py_ssize_t f
    for f in range(width):
        before = x[f]
        x[f] = keep * before + step * (y[f] - z[f])
        y[f] = keep * y[f] + step * before
        z[f] = keep * z[f] - step * before


cdef double descend_block(
    const Triple* block, Py_ssize_t n, floating* users, floating* items, floating* bias,
    Py_ssize_t width, floating rate, floating keep,
) noexcept nogil:
    cdef double margin, odds, loss = 0, product = 1
    cdef floating step
    cdef floating* x
    cdef floating* seen
    cdef floating* unseen
    cdef Py_ssize_t t, i, j
    for t in range(n):
        if t + AHEAD < n and block[t + AHEAD].unseen >= 0:
            prefetch_row(users + block[t + AHEAD].user * width, width)
            prefetch_row(items + block[t + AHEAD].seen * width, width)
            prefetch_row(items + block[t + AHEAD].unseen * width, width)
        i, j = block[t].seen, block[t].unseen
        if j < 0:
            continue
        x, seen, unseen = users + block[t].user * width, items + i * width, items + j * width
        margin = lead(x, seen, unseen, width) + bias[i] - bias[j]
        odds = exp(-fabs(margin))
        step = <floating> (rate * (odds if margin > 0 else 1) / (1 + odds))
        separate(x, seen, unseen, width, step, keep)
        bias[i] = keep * bias[i] + step
        bias[j] = keep * bias[j] - step
        loss += (fabs(margin) - margin) / 2
        product *= 1 + odds  # One logarithm serves hundreds of triples.
        if product > 1e100:
            loss, product = loss + log(product), 1
    return loss + log(product)


def descend(
    const int32_t[:, ::1] triples, const int64_t[:, ::1] blocks,
    floating[:, ::1] users, floating[:, ::1] items, floating[::1] bias,
    double rate, double reg, double[::1] losses, int n_threads,
):
    """Step through blocks that share no user or item. Add each one's ranking loss to `losses`."""
    cdef Py_ssize_t b
    for b in prange(blocks.shape[0], nogil=True, schedule="dynamic", num_threads=n_threads):
        losses[b] += descend_block(
            <const Triple*> &triples[0, 0] + blocks[b, 0], blocks[b, 1] - blocks[b, 0],
            &users[0, 0], &items[0, 0], &bias[0], users.shape[1],
            <floating> rate, <floating> (1 - rate * reg),
        )


# What the rows of one fold-in share. bpr.py describes the two problems.
cdef struct Fixed:
    const void* factors
    const void* bias
    const void* counts  # of the users, when items are folded in, and otherwise NULL
    Py_ssize_t n, k
    double rate, reg


cdef inline void fold_row(
    const Fixed* fixed, const int32_t* columns, const int32_t* draws, Py_ssize_t n,
    Py_ssize_t n_steps, double seen_share, double unseen_share, floating* x, floating* mean,
    floating* mean_bias,
) noexcept nogil:
    """Take steps from zero in the scratch `x`, and average them, the later ones more heavily.

    Every row draws the same random numbers, so its answer depends on its columns alone.
    """
    cdef const floating* factors = <const floating*> fixed.factors
    cdef const floating* counts = <const floating*> fixed.counts
    cdef int32_t[2 * DRAWS] drawn
    cdef floating[2 * DRAWS] odds
    cdef floating[2 * DRAWS] pull
    cdef floating score, error, total, rate, keep, share, bias = 0
    cdef uint64_t state = 0
    cdef Py_ssize_t t, a, b, f, k = fixed.k
    memset(x, 0, k * sizeof(floating))
    for t in range(n_steps):
        for a in range(DRAWS):
            drawn[a] = draws[(t * DRAWS + a) * 2147483647LL % n] if n else 0
            drawn[DRAWS + a] = below(&state, fixed.n - n)
            if 0 < n < fixed.n:
                drawn[DRAWS + a] = absent(drawn[DRAWS + a], columns, n, 1)
            prefetch_row(factors + drawn[DRAWS + a] * k, k)
        for a in range(2 * DRAWS):
            score = dot(x, factors + drawn[a] * k, k) + (<floating*> fixed.bias)[drawn[a]] + bias
            odds[a] = <floating> exp(max(min(score, 40), -40))

        # The bias follows a logistic regression of seen against unseen. So does a whole item.
        total = 0
        for a in range(DRAWS):
            b = DRAWS + a
            pull[a] = <floating> seen_share / (1 + odds[a])
            pull[b] = <floating> -unseen_share * odds[b] / (1 + odds[b])
            if counts:
                pull[b] *= counts[drawn[b]]
            total += pull[a] + pull[b]
        rate = <floating> (fixed.rate / (1 + t * fixed.rate * fixed.reg / 2))
        keep = <floating> (1 / (1 + rate * fixed.reg))
        bias += rate * total / DRAWS
        if counts:
            bias *= keep
        else:  # A user's factors follow all pairs of a seen and an unseen draw.
            memset(pull, 0, sizeof(pull))
            for a in range(DRAWS):
                total = 0
                for b in range(DRAWS, 2 * DRAWS):
                    error = odds[b] / (odds[a] + odds[b]) * <floating> (seen_share / DRAWS)
                    total += error
                    pull[b] -= error
                pull[a] = total
        for a in range(2 * DRAWS):
            axpy(rate * pull[a] / DRAWS, factors + drawn[a] * k, x, k)

        share = <floating> (4.0 / (t + 4))
        for f in range(k):
            x[f] *= keep
            mean[f] += share * (x[f] - mean[f])
        mean_bias[0] += share * (bias - mean_bias[0])


def fold_in(
    const int64_t[::1] indptr, const int32_t[::1] indices, const int32_t[::1] draws,
    const int64_t[::1] n_steps, const double[:, ::1] shares, const floating[:, ::1] fixed_factors,
    const floating[::1] fixed_bias, const floating[::1] counts, double rate, double reg,
    floating[:, ::1] scratch, floating[:, ::1] factors, floating[::1] bias, int n_threads,
):
    """Work out the rows' `factors` and `bias`, which start as zeros."""
    cdef Fixed fixed
    fixed.factors, fixed.bias = &fixed_factors[0, 0], &fixed_bias[0]
    fixed.counts = NULL if counts is None else &counts[0]
    fixed.n, fixed.k = fixed_factors.shape[0], fixed_factors.shape[1]
    fixed.rate, fixed.reg = rate, reg
    cdef const int32_t* columns = &indices[0] if indices.shape[0] else NULL
    cdef const int32_t* seen = &draws[0] if draws.shape[0] else NULL
    cdef Py_ssize_t i
    for i in prange(bias.shape[0], nogil=True, schedule="guided", num_threads=n_threads):
        fold_row(
            &fixed, columns + indptr[i], seen + indptr[i], indptr[i + 1] - indptr[i], n_steps[i],
            shares[i, 0], shares[i, 1], &scratch[threadid(), 0], &factors[i, 0], &bias[i],
        )
