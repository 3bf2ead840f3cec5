/* The names that libiberty gets wrong, or would not finish. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "daemon/symbols/parse/demangle.h"

static void assert_shown_as(const char *raw, const char *expected)
{
	char name[SYMBOL_NAME_MAX];

	symbol_display_name(raw, name);
	assert_string_equal(name, expected);
}

static void legacy_escapes_of_any_character_are_decoded(void **state)
{
	assert_shown_as("_ZN1a13gr$uf6$$udf$e17h0123456789abcdefE", "a::größe");
	assert_shown_as("_ZN1a16_$u4e2d$$u20000$17h0123456789abcdefE", "a::中𠀀");
	assert_shown_as("_ZN38_$LT$a..B$ue4$r$u20$as$u20$c..D$C$$GT$1f17h0123456789abcdefE",
			"<a::Bär as c::D,>::f");
}

static void a_broken_escape_stays_as_it_is(void **state)
{
	assert_shown_as("_ZN1a11b$u110000$c17h0123456789abcdefE", "a::b$u110000$c");
	assert_shown_as("_ZN1a5b$uf617h0123456789abcdefE", "a::b$uf6");
}

static void constants_of_over_64_bits_are_decimal(void **state)
{
	assert_shown_as("_RINvC1a1fKo10000000000000000_E", "a::f::<18446744073709551616>");
	assert_shown_as("_RINvC1a1fKoffffffffffffffffffffffffffffffff_Kj7_E",
			"a::f::<340282366920938463463374607431768211455, 7>");
	assert_shown_as("_RINvC1a1fKnn80000000000000000000000000000000_E",
			"a::f::<-170141183460469231731687303715884105728>");
}

static void a_name_with_billions_of_lifetimes_stays_mangled(void **state)
{
	static const char *const names[] = {
		"_RINvC1a1fFGFFFFFFFFF_EuE",
		"_RINvC1a1fDGFFFFFFFFF_NtC1a1TEL_E",
		/* An impl's own path and the instantiating crate are not printed. */
		"_RNvMINvC1a1fFGFFFFFFFFF_EuEu1g",
		"_RNvC1a1fINvC1a1fFGFFFFFFFFF_EuE",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_shown_as(names[i], names[i]);
}

static void a_few_lifetimes_and_names_that_look_like_many_are_demangled(void **state)
{
	assert_shown_as("_RINvC1a1fFG0_EuE", "a::f::<for<'a, 'b> fn()>");
	assert_shown_as("_RNvCsaFGh3k9Zq_4blas9DGEMM_row", "blas::DGEMM_row");
	assert_shown_as("_RINvC4blas9DGEMM_rowFG_EuE", "blas::DGEMM_row::<for<'a> fn()>");
}

/* Each argument of f is A of the one before, twice. */
static const char *doubling_cplus(char name[SYMBOL_NAME_MAX], int times)
{
	char *end = stpcpy(name, "_Z1fI1AIiiE");

	for (const char *last = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; times--; last++)
		end += sprintf(end, "S0_IS%c_S%c_E", *last, *last);
	stpcpy(end, "Evv");
	return name;
}

/* Each tuple holds the next one, and a reference to the byte where that starts. */
static const char *doubling_rust(char name[SYMBOL_NAME_MAX], int times)
{
	static const char starts[] = "89abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
	char *end = stpcpy(name, "_RINvC1a1f");

	memset(end, 'T', times);
	end = stpcpy(end + times, "u");
	while (times--)
		end += sprintf(end, "B%c_E", starts[times]);
	stpcpy(end, "E");
	return name;
}

static void a_name_that_doubles_many_times_stays_mangled(void **state)
{
	char name[SYMBOL_NAME_MAX];

	assert_shown_as(doubling_cplus(name, 1), "f<A<int, int>, A<A<int, int>, A<int, int> > >");
	assert_shown_as(doubling_cplus(name, 35), name);
	assert_shown_as(doubling_rust(name, 2), "a::f::<(((), ()), ((), ()))>");
	assert_shown_as(doubling_rust(name, 50), name);
}

/* The instantiated function is in a crate of 16,000 letters, and so is each of its arguments. */
static void a_name_that_repeats_a_long_identifier_stays_mangled(void **state)
{
	static char raw[32 * KIB];
	char name[SYMBOL_NAME_MAX], *end = stpcpy(raw, "_RINvC16000");

	memset(end, 'a', 16000);
	end = stpcpy(end + 16000, "1fB2_");
	stpcpy(end, "E");
	symbol_display_name(raw, name);
	assert_non_null(skip_prefix(name, "aaaa"));

	for (int i = 0; i < 300; i++)
		end = stpcpy(end, "B2_");
	stpcpy(end, "E");
	symbol_display_name(raw, name);
	assert_non_null(skip_prefix(name, "_RINvC16000"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(legacy_escapes_of_any_character_are_decoded),
		cmocka_unit_test(a_broken_escape_stays_as_it_is),
		cmocka_unit_test(constants_of_over_64_bits_are_decimal),
		cmocka_unit_test(a_name_with_billions_of_lifetimes_stays_mangled),
		cmocka_unit_test(a_few_lifetimes_and_names_that_look_like_many_are_demangled),
		cmocka_unit_test(a_name_that_doubles_many_times_stays_mangled),
		cmocka_unit_test(a_name_that_repeats_a_long_identifier_stays_mangled),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
