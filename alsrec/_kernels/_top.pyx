"""The n best items for each query x, where item j scores scale_j (x . y_j) + bias_j + s_j.

Items come in tiles. No item of a tile scores above |x| max_norm + max_bias, the tile's largest
|scale_j y_j| and its largest bias, so a query skips the tiles that cannot beat its n-th best so
far. Where many queries need a tile, one matrix product scores it for all of them.
Such fast sums only screen: every score that counts comes from `offer`, so neither a score nor a
tie depends on which other queries were asked at the same time. A lone query is limited by memory,
so in a large catalogue it screens with a sketch that has one byte for each factor.

The few items with a sparse score s_j are offered first, and marked. The tiles then offer only
unmarked items, whose s_j is zero, so the bound holds whatever the sign of s.

With caps on groups, a heap keeps only the best `most` of the items whose sole group is the same,
since no list could hold the others. Items in several groups are left to `extend_lists`.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.float cimport DBL_EPSILON, DBL_MIN, FLT_EPSILON, FLT_MIN
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from alsrec._kernels._blas cimport gemm
from alsrec._kernels._groups cimport Groups, as_groups, count_item, is_in_any
from alsrec._kernels._heap cimport improve, is_worse, sort_heap
from alsrec._kernels._product cimport Product, as_csr, clear, multiply_row
from alsrec._kernels._vectors cimport dot, prefetch

cpdef enum:
    TILE = 256  # Items.
    BLOCK = 256  # Queries. Their scores for one tile stay in the second-level cache.
    MIN_GEMM = 4  # With fewer queries, copying a tile for a matrix product does not pay.
    PANEL = 64  # Items whose codes lie side by side in a sketch, so that their sums share vectors.

cdef enum:
    STRIP = 32  # Screened scores that are tested at once.
    AHEAD = 8  # Items between the one that is fetched and the one that is used.
    LONGEST_CAPPED = 512  # Looking through a longer heap for an item's group does not pay.


cdef struct Job:
    # The void pointers are to the floating type of the call. Those marked ? may be NULL.
    Py_ssize_t k
    const void* queries
    const double* query_norms
    const char* factors
    Py_ssize_t factor_stride  # In bytes.
    const int8_t* sketch  # ? Panels x k x PANEL, in the order of `order`.
    const float* sketch_terms  # Panels x 2 x PANEL: each item's unit and the length of its error.
    const void* scale  # ?
    const void* bias  # ?
    const int32_t* order
    Py_ssize_t n_ordered
    const double* max_norm
    const double* max_bias
    Product sparse
    Py_ssize_t first_query  # The row of the sparse part that belongs to query 0.
    Py_ssize_t mark_bytes  # For each query: a bit for each item, or 0 with no sparse part.
    const int32_t* allowed  # ?
    Py_ssize_t n_allowed
    const int32_t* banned
    Py_ssize_t n_banned
    const int64_t* excluded_starts  # ?
    const int32_t* excluded
    const int64_t* candidate_starts  # ?
    const int32_t* candidates
    Groups groups
    const uint8_t* full  # ? Queries x groups: those that can take no more items.
    Py_ssize_t n_groups
    const int64_t* best_starts  # Each query's heap has room for at least one item.
    Py_ssize_t* best_items
    void* best_scores


cdef inline Py_ssize_t heap_size(const Job* job, Py_ssize_t query) noexcept nogil:
    return job.best_starts[query + 1] - job.best_starts[query]


cdef inline bint holds(const int32_t* ascending, Py_ssize_t size, int32_t item) noexcept nogil:
    cdef Py_ssize_t half
    while size > 1:
        half = size // 2
        ascending += half * (ascending[half] <= item)
        size -= half
    return size == 1 and ascending[0] == item


cdef inline bint is_shut_out(const Job* job, Py_ssize_t query, int32_t item) noexcept nogil:
    return job.full and is_in_any(&job.groups, item, job.full + query * job.n_groups)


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
    cdef const floating* x = <const floating*> job.queries + query * job.k
    cdef const int8_t* codes = job.sketch + tile * TILE * job.k
    cdef const float* terms = job.sketch_terms + tile * TILE * 2
    cdef floating norm = job.query_norms[query]
    cdef floating totals[PANEL]
    cdef Py_ssize_t panel, i, f
    for panel in range((count + PANEL - 1) // PANEL):
        for i in range(PANEL):
            totals[i] = 0
        for f in range(job.k):
            prefetch(codes + 32 * PANEL)
            for i in range(PANEL):
                totals[i] += x[f] * <floating> <int32_t> codes[i]
            codes += PANEL
        for i in range(PANEL):
            products[panel * PANEL + i] = terms[i] * totals[i] + terms[PANEL + i] * norm
        terms += 2 * PANEL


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
    const floating* products, const floating* bias, uint8_t* marks,
) noexcept nogil:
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


cdef void scan_tile(
    const Job* job, Py_ssize_t tile, Py_ssize_t first, Py_ssize_t last, floating* scratch,
    uint8_t* marks,
) noexcept nogil:
    """Offer one tile to those of the queries from `first` to `last` that may want an item of it."""
    cdef floating* scores = <floating*> job.best_scores
    cdef const int32_t* items = job.order + tile * TILE
    cdef int count = min(<Py_ssize_t> TILE, job.n_ordered - tile * TILE)
    cdef Py_ssize_t active[BLOCK]
    cdef Py_ssize_t query, i, k = job.k
    cdef int n_active = 0
    cdef double bound, least

    for query in range(first, last):
        bound = job.query_norms[query] * job.max_norm[tile]
        active[n_active] = query
        least = cutoff(job, scores[job.best_starts[query]], bound)
        n_active += bound + job.max_bias[tile] >= least
    if not n_active:
        return

    cdef floating* bias = scratch
    cdef floating* products = bias + TILE
    cdef floating* factors
    cdef floating* queries
    for i in range(count):
        bias[i] = (<const floating*> job.bias)[items[i]] if job.bias else 0
    if n_active < MIN_GEMM:
        for i in range(n_active):
            if job.sketch:
                bound_tile(job, active[i], tile, count, products + i * TILE)
            else:
                multiply_tile(job, active[i], items, count, products + i * TILE)
    else:
        factors = products + BLOCK * TILE
        queries = factors + TILE * k
        gather_tile(job, items, count, factors)
        for i in range(n_active):
            memcpy(queries + i * k, <floating*> job.queries + active[i] * k, k * sizeof(floating))
        gemm(True, n_active, count, k, queries, k, factors, k, products, TILE)
    for i in range(n_active):
        bound = job.query_norms[active[i]] * job.max_norm[tile]
        offer_screened(
            job, active[i], items, count, bound, products + i * TILE, bias,
            marks + (active[i] - first) * job.mark_bytes,
        )


cdef void offer_listed(
    const Job* job, Py_ssize_t query, floating* sums, int32_t* touched, uint8_t* marks
) noexcept nogil:
    """Offer the query's candidates if it has a list, or else the items with a sparse score."""
    cdef floating* scores = <floating*> job.best_scores + job.best_starts[query]
    cdef const int64_t* starts = job.candidate_starts
    cdef Py_ssize_t count = 0
    if sums:
        count = multiply_row(&job.sparse, job.first_query + query, sums, touched)
    if starts:
        offer(
            job, query, job.candidates + starts[query], starts[query + 1] - starts[query], sums,
            scores,
        )
    elif sums:
        memset(marks, 0, job.mark_bytes)
        count = keep_new(touched, count, marks)
        offer(job, query, touched, count, sums, scores)
    clear(sums, touched, count)


cdef void rank_block(
    const Job* job, Py_ssize_t first, Py_ssize_t last, floating* scratch,
    floating* sums, int32_t* touched, uint8_t* marks,
) noexcept nogil:
    cdef floating* scores = <floating*> job.best_scores
    cdef Py_ssize_t i, query, tile
    for i in range(job.best_starts[first], job.best_starts[last]):
        scores[i], job.best_items[i] = -INFINITY, -1
    for query in range(first, last):
        offer_listed(job, query, sums, touched, marks + (query - first) * job.mark_bytes)
    if not job.candidate_starts:
        for tile in range((job.n_ordered + TILE - 1) // TILE):
            scan_tile(job, tile, first, last, scratch, marks)
    for query in range(first, last):
        i = job.best_starts[query]
        sort_heap(scores + i, job.best_items + i, heap_size(job, query))


ctypedef fused number:
    int32_t
    int64_t
    float
    double


cdef inline const number* address(const number[::1] array) noexcept:
    if array is None or not array.shape[0]:
        return NULL
    return &array[0]


def top(
    const floating[:, ::1] queries, const double[::1] query_norms,
    const floating[:, :] factors, const floating[::1] scale, const floating[::1] bias,
    const int32_t[::1] order, const double[::1] max_norm, const double[::1] max_bias,
    const int8_t[:, :, ::1] sketch, const float[:, :, ::1] sketch_terms,
    weights, links, Py_ssize_t first_query,
    const int32_t[::1] allowed, const int32_t[::1] banned,
    const int64_t[::1] excluded_starts, const int32_t[::1] excluded,
    const int64_t[::1] candidate_starts, const int32_t[::1] candidates,
    caps, const uint8_t[:, ::1] full,
    const int64_t[::1] best_starts, Py_ssize_t[::1] best_items, floating[::1] best_scores,
    int n_threads,
):
    """Fill `best_items` and `best_scores`. `ranking.RankingIndex.top` describes the arguments."""
    cdef Py_ssize_t n_sums = 0 if weights is None else factors.shape[0]
    cdef floating zero = 0
    cdef Job job = Job(
        k=queries.shape[1],
        queries=&queries[0, 0], query_norms=&query_norms[0],
        factors=<const char*> &factors[0, 0], factor_stride=factors.strides[0],
        sketch=NULL, sketch_terms=NULL,
        scale=address(scale), bias=address(bias),
        order=address(order), n_ordered=order.shape[0],
        max_norm=&max_norm[0], max_bias=&max_bias[0],
        sparse=Product(as_csr(weights, zero), as_csr(links, zero), n_sums),
        first_query=first_query, mark_bytes=(n_sums + 7) // 8,
        allowed=address(allowed), n_allowed=0 if allowed is None else allowed.shape[0],
        banned=address(banned), n_banned=0 if banned is None else banned.shape[0],
        excluded_starts=address(excluded_starts), excluded=address(excluded),
        candidate_starts=address(candidate_starts), candidates=address(candidates),
        groups=as_groups(caps), full=NULL, n_groups=0,
        best_starts=&best_starts[0], best_items=&best_items[0], best_scores=&best_scores[0],
    )
    if sketch is not None:
        job.sketch, job.sketch_terms = &sketch[0, 0, 0], &sketch_terms[0, 0, 0]
    if full is not None:
        job.full, job.n_groups = &full[0, 0], full.shape[1]
    cdef Py_ssize_t n_queries = queries.shape[0], block
    cdef Py_ssize_t size = min(<Py_ssize_t> BLOCK, (n_queries + n_threads - 1) // n_threads)
    cdef Py_ssize_t n_scratch = TILE * (BLOCK + 1) + (TILE + BLOCK) * job.k
    dtype = np.float32 if floating is float else np.float64
    cdef floating[:, ::1] scratch = np.empty(
        (n_threads, n_scratch if size >= MIN_GEMM else TILE * MIN_GEMM), dtype
    )
    cdef floating[:, ::1] sums
    cdef int32_t[:, ::1] touched
    cdef uint8_t[:, ::1] marks
    if n_sums:
        sums = np.zeros((n_threads, n_sums), dtype)
        touched = np.empty((n_threads, n_sums), np.int32)
        marks = np.empty((n_threads, size * job.mark_bytes), np.uint8)
    for block in prange(
        (n_queries + size - 1) // size, nogil=True, schedule="dynamic", num_threads=n_threads
    ):
        rank_block(
            &job, block * size, min((block + 1) * size, n_queries), &scratch[threadid(), 0],
            &sums[threadid(), 0] if n_sums else <floating*> NULL,
            &touched[threadid(), 0] if n_sums else NULL, &marks[threadid(), 0] if n_sums else NULL,
        )


def extend_lists(
    const Py_ssize_t[::1] rows, const int64_t[::1] offered_starts, const Py_ssize_t[::1] offered,
    const floating[::1] offered_scores, caps, Py_ssize_t n_items,
    const int64_t[::1] starts, const int64_t[::1] limits, int64_t[::1] lengths,
    Py_ssize_t[::1] items, floating[::1] scores,
):
    """Extend each list rows[i] with those of the i-th offered items that it lacks and has room for.

    List r has lengths[r] items from starts[r] on, best first, and may grow to limits[r].
    """
    cdef Groups groups = as_groups(caps)
    cdef int32_t[::1] counts = np.zeros(1 if caps is None else caps.groups.n_groups, np.int32)
    cdef uint8_t[::1] full = np.zeros(counts.shape[0], np.uint8)
    cdef uint8_t[::1] is_listed = np.zeros(n_items, np.uint8)
    cdef Py_ssize_t i, j, first, end, place, item
    with nogil:
        for i in range(rows.shape[0]):
            first = starts[rows[i]]
            end = first + lengths[rows[i]]
            for j in range(first, end):
                is_listed[items[j]] = True
                count_item(&groups, items[j], 1, &counts[0], &full[0])
            for j in range(offered_starts[i], offered_starts[i + 1]):
                item = offered[j]
                if item < 0 or end - first >= limits[rows[i]]:
                    break
                if is_listed[item] or (groups.starts and is_in_any(&groups, item, &full[0])):
                    continue
                count_item(&groups, item, 1, &counts[0], &full[0])
                place, end = end, end + 1
                while place > first and is_worse(
                    scores[place - 1], items[place - 1], offered_scores[j], item
                ):
                    items[place], scores[place] = items[place - 1], scores[place - 1]
                    place -= 1
                items[place], scores[place] = item, offered_scores[j]
            lengths[rows[i]] = end - first
            for j in range(first, end):
                is_listed[items[j]] = False
                count_item(&groups, items[j], -1, &counts[0], &full[0])


def mark_full(
    const Py_ssize_t[::1] rows, caps, const int64_t[::1] starts, const int64_t[::1] lengths,
    const Py_ssize_t[::1] items, uint8_t[:, ::1] full,
):
    """Flag in row i of `full`, which starts as zeros, the groups that list rows[i] has filled."""
    cdef Groups groups = as_groups(caps)
    cdef int32_t[::1] counts = np.zeros(full.shape[1], np.int32)
    cdef uint8_t[::1] ignored = np.empty(full.shape[1], np.uint8)
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(rows.shape[0]):
            for j in range(starts[rows[i]], starts[rows[i]] + lengths[rows[i]]):
                count_item(&groups, items[j], 1, &counts[0], &full[i, 0])
            for j in range(starts[rows[i]], starts[rows[i]] + lengths[rows[i]]):
                count_item(&groups, items[j], -1, &counts[0], &ignored[0])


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
