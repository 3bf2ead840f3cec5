/* The parts of Rust's names that libiberty gets wrong. */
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(legacy_escapes_of_any_character_are_decoded),
		cmocka_unit_test(a_broken_escape_stays_as_it_is),
		cmocka_unit_test(constants_of_over_64_bits_are_decimal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
