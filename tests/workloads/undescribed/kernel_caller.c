/* kernel_caller SECONDS: calls each function of kernel.asm from one that keeps a frame pointer. */
#include <stdlib.h>
#include <time.h>

#define CALLER(kind)                                                                               \
	void kind##_kernel(void);                                                                  \
	static __attribute__((noinline)) void kind##_caller(void)                                  \
	{                                                                                          \
		kind##_kernel();                                                                   \
		__asm__ volatile("");                                                              \
	}

CALLER(plain)
CALLER(aligned)
CALLER(tangled)

int main(int argc, char **argv)
{
	double end = argc > 1 ? strtod(argv[1], NULL) * CLOCKS_PER_SEC : 0;

	while ((double)clock() < end) {
		plain_caller();
		aligned_caller();
		tangled_caller();
	}
	return 0;
}
