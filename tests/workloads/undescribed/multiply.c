/* multiply SECONDS: a loop of mpz_mul(), whose assembly has no unwind information. */
#include <gmp.h>
#include <stdlib.h>
#include <time.h>

int main(int argc, char **argv)
{
	double end = argc > 1 ? strtod(argv[1], NULL) * CLOCKS_PER_SEC : 0;
	mpz_t a, b, product;

	mpz_inits(a, b, product, NULL);
	mpz_ui_pow_ui(a, 3, 20000);
	mpz_ui_pow_ui(b, 7, 12000);
	while ((double)clock() < end)
		for (int i = 0; i < 100; i++)
			mpz_mul(product, a, b);
	return 0;
}
