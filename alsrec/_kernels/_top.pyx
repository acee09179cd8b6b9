"""The n best items for each query x, where item j scores scale_j (x . y_j) + bias_j + s_j.

Items come in tiles. No item of a tile scores above |x| max_norm + max_bias, the tile's largest
|scale_j y_j| and its largest bias, so a query skips the tiles that cannot beat its n-th best so
far. Where many queries need a tile, one matrix product scores it for all of them.
Such fast sums only screen: every score that counts comes from `offer`, so neither a score nor a
tie depends on which other queries were asked at the same time. A lone query is limited by memory,
so in a large catalogue it screens with a sketch that has one byte for each factor.

Items with a sparse score s_j come first, each with its own bound, and are marked. The tiles then
offer only unmarked items, whose s_j is zero, so the bound holds whatever the sign of s.

Under rules, each list is a draft that takes what fits of its heap, best first. A heap keeps only
the best `most` of the items whose sole group is the same, since no list could hold the others.
Items in several groups can still leave a draft short. Another round then passes over its items and
its full groups, and so adds at least one. In a small catalogue the rounds share their products.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.float cimport DBL_EPSILON, DBL_MIN, FLT_EPSILON, FLT_MIN
from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from alsrec._kernels._blas cimport gemm
from alsrec._kernels._drafts cimport extend_draft, flags_of, is_shut_out
from alsrec._kernels._groups cimport Groups, as_bits, as_groups
from alsrec._kernels._heap cimport improve, is_worse, sort_heap
from alsrec._kernels._job cimport Job, heap_size
from alsrec._kernels._product cimport Product, as_csr, clear, multiply_row
from alsrec._kernels._sketch cimport LANES, bound_panel, quantise
from alsrec._kernels._vectors cimport dot, prefetch

cpdef enum:
    TILE = 256  # Items.
    BLOCK = 256  # Queries. Their scores for one tile stay in the second-level cache.
    MIN_GEMM = 4  # With fewer queries, copying a tile for a matrix product does not pay.
    PANEL = LANES

cdef enum:
    STRIP = 32  # Screened scores that are tested at once.
    AHEAD = 8  # Items between the one that is fetched and the one that is used.
    APART = 16  # Counts between two threads' own, so that they share no cache line.
    LONGEST_CAPPED = 512  # Looking through a longer heap for an item's group does not pay.
    MOST_KEPT = 1 << 21  # Products that a thread keeps for later rounds.
    MOST_FLAGS = 1 << 23  # Bytes in which a thread notes what its drafts cannot take.


cdef inline bint holds(const int32_t* ascending, Py_ssize_t size, int32_t item) noexcept nogil:
    cdef Py_ssize_t half
    while size > 1:
        half = size // 2
        ascending += half * (ascending[half] <= item)
        size -= half
    return size == 1 and ascending[0] == item


cdef inline bint is_excluded(const Job* job, Py_ssize_t query, int32_t item) noexcept nogil:
    cdef const int64_t* starts = job.excluded_starts
    if starts and holds(job.excluded + starts[query], starts[query + 1] - starts[query], item):
        return True
    if is_shut_out(job, query, item):
        return True
    if job.allowed and not holds(job.allowed, job.n_allowed, item):
        return True
    return holds(job.banned, job.n_banned, item)


cdef inline Py_ssize_t keep_new(int32_t* items, Py_ssize_t count, uint8_t* marks) noexcept nogil:
    """Move the unmarked items to the front, mark them and count them."""
    cdef Py_ssize_t i, n_new = 0
    cdef int32_t item
    for i in range(count):
        item = items[n_new] = items[i]
        n_new += not marks[item >> 3] & (1 << (item & 7))
        marks[item >> 3] |= 1 << (item & 7)
    return n_new


cdef inline void fetch(const Job* job, int32_t item, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(0, n_bytes + 63, 64):  # A row may start in the middle of a cache line.
        prefetch(job.factors + item * job.factor_stride + min(line, n_bytes - 1))


cdef inline Py_ssize_t rival(
    const Groups* groups, int32_t item, const floating* scores, const Py_ssize_t* best,
    Py_ssize_t size,
) noexcept nogil:
    """The place in a heap that `item` must win: its group's worst at the cap, or else the root."""
    cdef Py_ssize_t i, worst, count = 0
    cdef Py_ssize_t places[LONGEST_CAPPED]
    if not groups.sole or groups.sole[item] < 0 or size > LONGEST_CAPPED:
        return 0
    for i in range(size):
        places[count] = i
        count += (best[i] >= 0) & (groups.sole[max(best[i], 0)] == groups.sole[item])
    if count < groups.most:
        return 0
    worst = places[0]
    for i in range(1, count):
        if is_worse(scores[places[i]], best[places[i]], scores[worst], best[worst]):
            worst = places[i]
    return worst


cdef void offer(
    const Job* job, Py_ssize_t query, const int32_t* items, Py_ssize_t count,
    const floating* sparse, floating* scores,
) noexcept nogil:
    """Score `items`, and keep the best in the query's heap, `scores`. `sparse` may be NULL."""
    cdef const floating* x = <const floating*> job.queries + query * job.k
    cdef Py_ssize_t* best = job.best_items + job.best_starts[query]
    cdef floating score
    cdef Py_ssize_t i, place, size = heap_size(job, query)
    cdef int32_t item
    for i in range(count):
        if i + AHEAD < count:
            fetch(job, items[i + AHEAD], job.k * sizeof(floating))
        item = items[i]
        score = dot(x, <const floating*> (job.factors + item * job.factor_stride), job.k)
        if job.scale:
            score *= (<const floating*> job.scale)[item]
        if job.bias:
            score += (<const floating*> job.bias)[item]
        if sparse:
            score += sparse[item]
        if not is_worse(scores[0], best[0], score, item):
            continue
        place = rival(&job.groups, item, scores, best, size)
        if is_worse(scores[place], best[place], score, item) and not is_excluded(job, query, item):
            improve(scores, best, size, place, score, item)


cdef inline double cutoff(const Job* job, floating worst, double bound) noexcept nogil:
    """A little under `worst`: by more than two ways of summing a product up to `bound` differ."""
    cdef double epsilon = FLT_EPSILON if floating is float else DBL_EPSILON
    cdef double tiny = FLT_MIN if floating is float else DBL_MIN
    return worst - ((job.k + 4) * epsilon * (bound + fabs(worst)) + tiny)


cdef void gather_tile(
    const Job* job, const int32_t* items, int count, floating* factors
) noexcept nogil:
    cdef const floating* y
    cdef floating scale
    cdef Py_ssize_t i, f
    for i in range(count):
        if i + AHEAD < count:
            fetch(job, items[i + AHEAD], job.k * sizeof(floating))
        y = <const floating*> (job.factors + items[i] * job.factor_stride)
        scale = (<const floating*> job.scale)[items[i]] if job.scale else 1
        for f in range(job.k):
            factors[i * job.k + f] = scale * y[f]


cdef void multiply_tile(
    const Job* job, Py_ssize_t query, const int32_t* items, int count, floating* products
) noexcept nogil:
    """One query's scores for a tile, read in place and four items at a time."""
    cdef const floating* x = <const floating*> job.queries + query * job.k
    cdef const floating* y[4]
    cdef floating first, second, third, fourth
    cdef Py_ssize_t i, j, f, item
    for i in range(0, count, 4):
        for j in range(4):
            item = items[min(i + j, count - 1)]
            y[j] = <const floating*> (job.factors + item * job.factor_stride)
            fetch(job, items[min(i + j + 2 * AHEAD, count - 1)], job.k * sizeof(floating))
        first = second = third = fourth = 0
        for f in range(job.k):
            first += x[f] * y[0][f]
            second += x[f] * y[1][f]
            third += x[f] * y[2][f]
            fourth += x[f] * y[3][f]
        products[i], products[i + 1] = first, second
        products[i + 2], products[i + 3] = third, fourth
    if job.scale:
        for i in range(count):
            products[i] *= (<const floating*> job.scale)[items[i]]


cdef void bound_tile(
    const Job* job, Py_ssize_t query, Py_ssize_t tile, int count, floating* products
) noexcept nogil:
    """Upper bounds on one query's products with a tile, from the sketch."""
    cdef Py_ssize_t panel, place
    for panel in range((count + PANEL - 1) // PANEL):
        place = tile * TILE + panel * PANEL
        bound_panel(
            job.query_codes + query * job.k, job.query_steps[query], <float> job.query_norms[query],
            job.k, job.sketch + place * job.k, job.sketch_terms + 2 * place,
            products + panel * PANEL,
        )


cdef inline int screen(
    const floating* products, const floating* bias, floating least, int count, int32_t* passed
) noexcept nogil:
    """List in `passed` the places that score `least` or more, and count them."""
    cdef int i, n_passed = 0
    for i in range(count):
        n_passed += products[i] + bias[i] >= least
    if n_passed:  # Rare, and unlike the loop above this one does not vectorise.
        n_passed = 0
        for i in range(count):
            passed[n_passed] = i
            n_passed += products[i] + bias[i] >= least
    return n_passed


cdef inline bint may_fit(
    const Job* job, Py_ssize_t query, int32_t item, floating screened, double bound
) noexcept nogil:
    """False if the caps are sure to keep the item out, which spares reading its factors."""
    cdef const floating* scores = <floating*> job.best_scores + job.best_starts[query]
    cdef const Py_ssize_t* best = job.best_items + job.best_starts[query]
    cdef const int32_t* sole = job.groups.sole
    cdef floating highest = -cutoff(job, -screened, bound)
    cdef Py_ssize_t i, n_better = 0, size = heap_size(job, query)
    if is_shut_out(job, query, item):
        return False
    if sole[item] >= 0 and size <= LONGEST_CAPPED:
        for i in range(size):
            n_better += (scores[i] > highest) & (sole[max(best[i], 0)] == sole[item])
    return n_better < job.groups.most


cdef void offer_screened(
    const Job* job, Py_ssize_t query, const int32_t* items, int count, double bound,
    const floating* products, const floating* bias,
) noexcept nogil:
    cdef uint8_t* marks = job.marks + (query - job.first) * job.mark_bytes
    cdef floating* scores = <floating*> job.best_scores + job.best_starts[query]
    cdef floating least = cutoff(job, scores[0], bound)
    cdef int32_t passed[STRIP]
    cdef int start = 0, i, place, n_passed, n_kept
    while start < count:
        if start + STRIP <= count:  # A constant length lets the compiler unroll.
            n_passed = screen(products + start, bias + start, least, STRIP, passed)
        else:
            n_passed = screen(products + start, bias + start, least, count - start, passed)
        n_kept = 0
        for i in range(n_passed):
            place = start + passed[i]
            passed[n_kept] = items[place]
            n_kept += not job.groups.sole or may_fit(
                job, query, items[place], <floating> (products[place] + bias[place]), bound
            )
        if n_kept:
            if job.mark_bytes:
                n_kept = keep_new(passed, n_kept, marks)
            offer(job, query, passed, n_kept, <floating*> NULL, scores)
            least = cutoff(job, scores[0], bound)
        start += STRIP


cdef void multiply_queries(
    const Job* job, Py_ssize_t tile, int count, const Py_ssize_t* wanted, int n_wanted,
    floating* products,
) noexcept nogil:
    """Fill a row of `products` for each of the `wanted` queries. The rest of it is scratch."""
    cdef const int32_t* items = job.order + tile * TILE
    cdef Py_ssize_t i, k = job.k
    if n_wanted < MIN_GEMM:
        for i in range(n_wanted):
            if job.sketch:
                bound_tile(job, wanted[i], tile, count, products + i * TILE)
            else:
                multiply_tile(job, wanted[i], items, count, products + i * TILE)
        return
    cdef floating* factors = products + BLOCK * TILE
    cdef floating* queries = factors + TILE * k
    gather_tile(job, items, count, factors)
    for i in range(n_wanted):
        memcpy(queries + i * k, <floating*> job.queries + wanted[i] * k, k * sizeof(floating))
    gemm(True, n_wanted, count, k, queries, k, factors, k, products, TILE)


cdef inline Py_ssize_t kept_row(const Job* job, Py_ssize_t query) noexcept nogil:
    """Where the query's rows of `kept` and of `kept_items` start."""
    return (query - job.first) * (job.n_kept + job.sparse.n_items)


cdef void scan_tile(
    const Job* job, Py_ssize_t tile, const Py_ssize_t* pending, const uint32_t* full_bits,
    int n_pending, floating* scores,
) noexcept nogil:
    """Offer one tile to those of the `pending` queries that may want an item of it."""
    cdef const int32_t* items = job.order + tile * TILE
    cdef int count = min(<Py_ssize_t> TILE, job.n_ordered - tile * TILE)
    cdef Py_ssize_t active[BLOCK]
    cdef Py_ssize_t wanted[BLOCK]
    cdef Py_ssize_t query, i, j
    cdef int n_active = 0, n_wanted = 0
    cdef double bound, least

    for i in range(n_pending):
        query = active[n_active] = wanted[n_wanted] = pending[i]
        bound = job.query_norms[query] * job.max_norm[tile]
        least = cutoff(job, scores[job.best_starts[query]], bound)
        if bound + job.max_bias[tile] >= least:
            n_active += 1
            n_wanted += not (job.n_kept and job.kept_items[kept_row(job, query) + tile])
    if not n_active:
        return

    cdef floating* bias = <floating*> job.tile
    cdef floating* open_bias = bias + TILE
    cdef floating* fresh = open_bias + TILE
    cdef floating* products
    cdef uint32_t bits[TILE]
    cdef uint32_t full
    memset(bias, 0, TILE * sizeof(floating))
    for i in range(count if job.bias else 0):
        bias[i] = (<const floating*> job.bias)[items[i]]
    for i in range(count if job.groups.bits else 0):
        bits[i] = job.groups.bits[items[i]]
    multiply_queries(job, tile, count, wanted, n_wanted, fresh)
    for i in range(n_active):
        query, products = active[i], fresh
        if job.n_kept:
            products = <floating*> job.kept + kept_row(job, query) + tile * TILE
            if not job.kept_items[kept_row(job, query) + tile]:
                job.kept_items[kept_row(job, query) + tile] = True
                memcpy(products, fresh, count * sizeof(floating))
                fresh += TILE
        else:
            fresh += TILE
        full = full_bits[query - job.first]
        for j in range(count if full else 0):  # NaN passes no screen.
            open_bias[j] = <floating> NAN if bits[j] & full else bias[j]
        bound = job.query_norms[query] * job.max_norm[tile]
        offer_screened(job, query, items, count, bound, products, open_bias if full else bias)


cdef Py_ssize_t sum_sparse(
    const Job* job, Py_ssize_t query, uint32_t full, floating* sums
) noexcept nogil:
    """As `multiply_row`. If an earlier round kept the sums, it leaves out the `full` groups."""
    if not job.n_kept:
        return multiply_row(&job.sparse, job.first_query + query, sums, job.touched)
    cdef floating* values = <floating*> job.kept + kept_row(job, query) + job.n_kept
    cdef int32_t* items = job.kept_items + kept_row(job, query) + job.n_kept
    cdef int32_t* n_before = items - 1
    cdef Py_ssize_t i, count = 0
    if n_before[0]:
        for i in range(n_before[0]):
            items[count], values[count] = items[i], values[i]
            count += not job.groups.bits[items[i]] & full
        for i in range(count):
            job.touched[i], sums[items[i]] = items[i], values[i]
    else:
        count = multiply_row(&job.sparse, job.first_query + query, sums, job.touched)
        for i in range(count):
            items[i], values[i] = job.touched[i], sums[job.touched[i]]
    n_before[0] = <int32_t> count
    return count


cdef void offer_hopeful(
    const Job* job, Py_ssize_t query, Py_ssize_t count, const floating* sums, floating* scores
) noexcept nogil:
    """Offer the touched items, except those whose norms show that they cannot enter the heap."""
    cdef const floating* bias = <const floating*> job.bias
    cdef double norm = job.query_norms[query], bound, rest
    cdef int32_t passed[STRIP]
    cdef Py_ssize_t strip, i, n_passed
    cdef int32_t item
    for strip in range((count + STRIP - 1) // STRIP):
        n_passed = 0
        for i in range(strip * STRIP, min(strip * STRIP + STRIP, count)):
            item = passed[n_passed] = job.touched[i]
            bound, rest = norm * job.norms[item], bias[item] if bias else 0
            n_passed += bound + rest + sums[item] >= cutoff(job, scores[0], bound + fabs(rest))
        offer(job, query, passed, n_passed, sums, scores)


cdef void offer_listed(
    const Job* job, Py_ssize_t query, uint32_t full, floating* scores
) noexcept nogil:
    """Offer the query's candidates if it has a list, or else the items with a sparse score."""
    cdef uint8_t* marks = job.marks + (query - job.first) * job.mark_bytes
    cdef floating* sums = <floating*> job.sums
    cdef const int64_t* starts = job.candidate_starts
    cdef Py_ssize_t count = sum_sparse(job, query, full, sums) if sums else 0
    if starts:
        offer(
            job, query, job.candidates + starts[query], starts[query + 1] - starts[query], sums,
            scores,
        )
    elif sums:
        memset(marks, 0, job.mark_bytes)
        count = keep_new(job.touched, count, marks)
        offer_hopeful(job, query, count, sums, scores)
    clear(sums, job.touched, count)


cdef void rank_block(Job* job, Py_ssize_t last, floating* scores) noexcept nogil:
    """Answer the queries from job.first to `last`. `scores` is job.best_scores."""
    cdef Py_ssize_t pending[BLOCK]
    cdef uint32_t full_bits[BLOCK]
    cdef Py_ssize_t i, j, query, tile, start, size
    cdef int n_pending = last - job.first, n_left
    for query in range(job.first, last):
        pending[query - job.first] = query
        if job.draft_starts:
            memset(flags_of(job, query), 0, job.flag_bytes)
            extend_draft(job, query, scores, 0)
        if job.n_kept:
            memset(job.kept_items + kept_row(job, query), 0, job.n_kept // TILE * sizeof(int32_t))
            job.kept_items[kept_row(job, query) + job.n_kept - 1] = 0
    while n_pending:
        for i in range(n_pending):
            query = pending[i]
            start = job.best_starts[query]
            for j in range(start, start + heap_size(job, query)):
                scores[j], job.best_items[j] = -INFINITY, -1
            full_bits[query - job.first] = as_bits(&job.groups, flags_of(job, query))
            offer_listed(job, query, full_bits[query - job.first], scores + start)
        if not job.candidate_starts:
            for tile in range((job.n_ordered + TILE - 1) // TILE):
                scan_tile(job, tile, pending, full_bits, n_pending, scores)
        n_left = 0
        for i in range(n_pending):
            query = pending[n_left] = pending[i]
            start, size = job.best_starts[query], heap_size(job, query)
            sort_heap(scores + start, job.best_items + start, size)
            if job.draft_starts:
                extend_draft(job, query, scores + start, size)
                n_left += job.draft_lengths[query] < size and job.best_items[start + size - 1] >= 0
        n_pending = n_left


cdef void rank_on_thread(
    const Job* shared, Py_ssize_t thread, Py_ssize_t n_rows, Py_ssize_t n_tile, Py_ssize_t first,
    Py_ssize_t last, floating* scores,
) noexcept nogil:
    """`rank_block`, in the thread's share of the scratch: `n_rows` rows of each array by query."""
    cdef Job job = shared[0]
    cdef Py_ssize_t n_sums = job.sparse.n_items, row = thread * n_rows
    job.first = first
    job.tile = <floating*> job.tile + thread * n_tile
    if n_sums:
        job.sums = <floating*> job.sums + thread * n_sums
        job.touched += thread * n_sums
        job.marks += row * job.mark_bytes
    if job.draft_starts:
        job.counts += thread * (job.groups.n_groups + APART)
        job.flags += row * job.flag_bytes
    if job.n_kept:
        job.kept = <floating*> job.kept + row * (job.n_kept + n_sums)
        job.kept_items += row * (job.n_kept + n_sums)
    rank_block(&job, last, scores)


ctypedef fused number:
    int32_t
    int64_t
    float
    double


cdef inline const number* address(const number[::1] array) noexcept:
    if array is None or not array.shape[0]:
        return NULL
    return &array[0]


cdef void* scratch(list owner, Py_ssize_t n_bytes, make) except NULL:
    """Memory from np.empty or np.zeros, which lives as long as its `owner`."""
    cdef uint8_t[::1] memory = make(n_bytes + 1, np.uint8)
    owner.append(memory)
    return &memory[0]


def top(
    const floating[:, ::1] queries, const double[::1] query_norms,
    const floating[:, :] factors, const floating[::1] scale, const floating[::1] bias,
    const int32_t[::1] order, const double[::1] max_norm, const double[::1] max_bias,
    const double[::1] norms,
    const int8_t[:, :, ::1] sketch, const float[:, :, ::1] sketch_terms,
    weights, links, Py_ssize_t first_query,
    const int32_t[::1] allowed, const int32_t[::1] banned,
    const int64_t[::1] excluded_starts, const int32_t[::1] excluded,
    const int64_t[::1] candidate_starts, const int32_t[::1] candidates,
    drafts,
    const int64_t[::1] best_starts, Py_ssize_t[::1] best_items, floating[::1] best_scores,
    int n_threads,
):
    """Fill `best_items` and `best_scores`. `ranking.RankingIndex.top` describes the arguments."""
    cdef Py_ssize_t n_sums = 0 if weights is None else factors.shape[0]
    cdef floating zero = 0
    cdef Py_ssize_t n_queries = queries.shape[0], k = queries.shape[1], i, block
    cdef Py_ssize_t size = min(<Py_ssize_t> BLOCK, (n_queries + n_threads - 1) // n_threads)
    cdef list owner = []
    cdef Job job
    memset(&job, 0, sizeof(Job))
    job.k, job.queries, job.query_norms = k, &queries[0, 0], &query_norms[0]
    job.factors, job.factor_stride = <const char*> &factors[0, 0], factors.strides[0]
    job.scale, job.bias = address(scale), address(bias)
    job.order, job.n_ordered = address(order), order.shape[0]
    job.max_norm, job.max_bias, job.norms = &max_norm[0], &max_bias[0], &norms[0]
    job.sparse = Product(as_csr(weights, zero), as_csr(links, zero), n_sums)
    job.first_query, job.mark_bytes = first_query, (n_sums + 7) // 8
    job.allowed, job.n_allowed = address(allowed), 0 if allowed is None else allowed.shape[0]
    job.banned, job.n_banned = address(banned), 0 if banned is None else banned.shape[0]
    job.excluded_starts, job.excluded = address(excluded_starts), address(excluded)
    job.candidate_starts, job.candidates = address(candidate_starts), address(candidates)
    job.best_starts, job.best_items = &best_starts[0], &best_items[0]
    job.best_scores = &best_scores[0]

    cdef float* steps
    cdef int16_t* codes
    if sketch is not None:
        job.sketch, job.sketch_terms = &sketch[0, 0, 0], &sketch_terms[0, 0, 0]
        job.query_steps = steps = <float*> scratch(owner, n_queries * (4 + 2 * k), np.empty)
        job.query_codes = codes = <int16_t*> (steps + n_queries)
        for i in range(n_queries):
            steps[i] = quantise(&queries[i, 0], k, codes + i * k)
    if drafts is not None:
        size = add_drafts(&job, drafts, size, n_threads, owner, zero)
    if n_sums:
        job.sums = scratch(owner, n_threads * n_sums * sizeof(floating), np.zeros)
        job.touched = <int32_t*> scratch(owner, n_threads * n_sums * sizeof(int32_t), np.empty)
        job.marks = <uint8_t*> scratch(owner, n_threads * size * job.mark_bytes, np.empty)
    cdef Py_ssize_t n_tile = TILE * (2 + MIN_GEMM)
    if size >= MIN_GEMM:
        n_tile = TILE * (2 + BLOCK) + (TILE + BLOCK) * k
    job.tile = scratch(owner, n_threads * n_tile * sizeof(floating), np.empty)
    for block in prange(
        (n_queries + size - 1) // size, nogil=True, schedule="dynamic", num_threads=n_threads
    ):
        rank_on_thread(
            &job, threadid(), size, n_tile, block * size, min((block + 1) * size, n_queries),
            &best_scores[0],
        )


cdef Py_ssize_t add_drafts(
    Job* job, drafts, Py_ssize_t size, int n_threads, list owner, floating zero
) except -1:
    """Point `job` at a `ranking.Drafts`. Return the size of a block, which is at most `size`."""
    cdef const int64_t[::1] starts = drafts.found.indptr
    cdef int64_t[::1] lengths = drafts.lengths
    cdef Py_ssize_t[::1] items = drafts.found.items
    cdef floating[::1] scores = drafts.found.scores
    cdef Py_ssize_t n_kept = (job.n_ordered + TILE - 1) // TILE * TILE
    cdef Py_ssize_t n_cells = n_kept + job.sparse.n_items
    job.draft_starts, job.draft_lengths = &starts[job.first_query], &lengths[job.first_query]
    job.draft_items, job.draft_scores, job.groups = &items[0], &scores[0], as_groups(drafts.caps)
    job.flag_bytes = job.groups.n_groups + (drafts.n_items + 7) // 8
    size = max(min(size, MOST_FLAGS // job.flag_bytes), 1)
    # Blocks of under a quarter of the usual size would lose more than they gain.
    if drafts.caps and drafts.caps.groups.overlap and n_cells * min(size, 64) <= MOST_KEPT:
        job.n_kept, size = n_kept, min(size, MOST_KEPT // n_cells)
        n_cells *= n_threads * size
        job.kept = scratch(owner, n_cells * sizeof(floating), np.empty)
        job.kept_items = <int32_t*> scratch(owner, n_cells * sizeof(int32_t), np.empty)
    job.flags = <uint8_t*> scratch(owner, n_threads * size * job.flag_bytes, np.empty)
    n_cells = n_threads * (job.groups.n_groups + APART)
    job.counts = <int32_t*> scratch(owner, n_cells * sizeof(int32_t), np.zeros)
    return size


def pair_scores(
    weights, links, Py_ssize_t n_items, const Py_ssize_t[::1] rows,
    const Py_ssize_t[::1] starts, const Py_ssize_t[::1] pairs, const int32_t[::1] columns,
    floating[::1] scores, int n_threads,
):
    """Fill `scores`. The pairs from starts[i] to starts[i + 1] are those of rows[i]."""
    cdef floating zero = 0
    cdef Product product = Product(as_csr(weights, zero), as_csr(links, zero), n_items)
    cdef floating[:, ::1] sums = np.zeros((n_threads, n_items), np.asarray(scores).dtype)
    cdef int32_t[:, ::1] touched = np.empty((n_threads, n_items), np.int32)
    cdef Py_ssize_t i, j, count, thread
    for i in prange(rows.shape[0], nogil=True, schedule="guided", num_threads=n_threads):
        thread = threadid()
        count = multiply_row(&product, rows[i], &sums[thread, 0], &touched[thread, 0])
        for j in range(starts[i], starts[i + 1]):
            scores[pairs[j]] = sums[thread, columns[pairs[j]]]
        clear(&sums[thread, 0], &touched[thread, 0], count)
