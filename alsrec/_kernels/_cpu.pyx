"""What the processor and the OpenMP runtime offer."""

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GNUC__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define RUNS_V3 (HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"))
    #define RUNS_V4 (HAS("avx512f") && HAS("avx512bw") && HAS("avx512cd") \
                     && HAS("avx512dq") && HAS("avx512vl"))
    #ifdef _OPENMP
    #include <omp.h>
    #define OPENMP_VERSION _OPENMP
    #else
    #define OPENMP_VERSION 0
    #define omp_get_max_threads() 1
    #endif
    #if !defined(_OPENMP) || !defined(__GNUC__) || defined(__clang__)
    #define END_POOL() 1  /* Other runtimes survive a fork. */
    #elif __GNUC__ >= 9 && defined(__ELF__)
    #pragma weak omp_pause_resource_all  /* The runtime may be older than the compiler. */
    #define END_POOL() (omp_pause_resource_all && !omp_pause_resource_all(omp_pause_soft))
    #else
    #define END_POOL() 0
    #endif
    """
    bint END_POOL()
    bint RUNS_V3, RUNS_V4
    int OPENMP_VERSION
    int omp_get_max_threads()


def supported_levels():
    """The CPU levels that this processor can run, lowest first."""
    return ["baseline", "x86-64-v3", "x86-64-v4"][:1 + RUNS_V3 + (RUNS_V3 and RUNS_V4)]


def openmp_version():
    """The date of the OpenMP standard compiled in, as yyyymm, or 0 without OpenMP."""
    return OPENMP_VERSION


def max_threads():
    """OpenMP's thread limit, which follows OMP_NUM_THREADS and threadpoolctl."""
    return omp_get_max_threads()


def end_pool():
    """End this thread's workers, which return when next needed. Say whether a fork is now safe."""
    return END_POOL()
