/* Takes exact square roots in MKL's place.
 *
 * Even in its compatible mode, MKL's vector square root gives bits that follow the CPU. PyPI's torch calls it in
 * every step of Adam. An exact root is the same on every CPU.
 */
#include "pins.h"
#ifdef __x86_64__
#include <emmintrin.h>

/* MKL is usually loaded for one library alone, where RTLD_NEXT does not look. */
static void *mkl_function(const char *name, const void *caller) {
    Dl_info library;
    void *found = dlsym(RTLD_NEXT, name);
    void *handle = !found && dladdr(caller, &library) ? dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    return handle ? dlsym(handle, name) : found;
}

#define ROOTS(name, type, many, one)                                                                    \
    WRAPPER void name(int count, const type *values, type *roots, long long mode) {                     \
        static __typeof__(&name) own;                                                                   \
        if (!pins() && (own ?: (own = mkl_function(#name, CALLER)))) return own(count, values, roots, mode); \
        int done = 0, lanes = 16 / sizeof(type);                                                        \
        for (; done + lanes <= count; done += lanes)                                                    \
            _mm_storeu_##many(roots + done, _mm_sqrt_##many(_mm_loadu_##many(values + done)));          \
        for (; done < count; done++) _mm_store_##one(roots + done, _mm_sqrt_##many(_mm_load_##one(values + done))); \
    }
ROOTS(vmsSqrt, float, ps, ss)
ROOTS(vmdSqrt, double, pd, sd)
#endif
