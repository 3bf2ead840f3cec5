/* The lines and classes that are found in JavaScript. In each source, '@' is where a function
 * starts. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "daemon/symbols/runtimes/v8/outline.h"

static void assert_place(const char *source, const char *class, uint32_t line)
{
	uint32_t position = (uint32_t)(strchr(source, '@') - source);
	__cleanup(outline_free) struct outline outline = { 0 };
	struct class_name found;
	char name[64];

	assert_int_equal(outline_parse((const uint8_t *)source, (uint32_t)strlen(source), &outline),
			 0);
	found = outline_class(&outline, position);
	snprintf(name, sizeof(name), "%.*s", (int)found.length, source + found.start);
	assert_string_equal(name, class);
	assert_int_equal(outline_line(&outline, position), line);
}

static void test_a_member_has_its_class(void **state)
{
	assert_place("class Cart { total@() {} }", "Cart", 1);
	assert_place("#!/bin/node '\r\nclass Cart {\r\n a() {}\r\n b = @() => 1 }", "Cart", 4);
	assert_place("class Cart extends mix(A, { b: 1 }) { total@() {} }", "Cart", 1);
	assert_place("class A { f() { class B { g@() {} } } }", "B", 1);
	assert_place("class A { f() { class B { g() {} } } h@() {} }", "A", 1);
}

static void test_other_functions_have_none(void **state)
{
	assert_place("class Cart { total() { function inner@() {} } }", "", 1);
	assert_place("class Cart { total(f = @() => 1) {} }", "", 1);
	assert_place("class Cart {}\nfunction after@() {}", "", 2);
	assert_place("x = class extends Base { total@() {} }", "", 1);
	assert_place("a.class\nCart\n{ function f@() {} }", "", 3);
	assert_place("class A extends function () { function f@() {} } {}", "", 1);
}

static void test_brackets_in_text_do_not_count(void **state)
{
	assert_place("class A { f() { return '}\\'' + \"}\" } // }\n/* } */ g@() {} }", "A", 2);
	assert_place("class A { f() { return `}${ { a: `}` } }\n\\`` } g@() {} }", "A", 2);
	assert_place("class A { f() { if (a) /[/}]'/.test(b); return /}/ } g@() {} }", "A", 1);
	assert_place("class A { f() { a = (b) / 2 } g@() { c++ / d[0] / e.in / 2 } }", "A", 1);
}

static void test_a_source_that_is_not_understood_has_only_lines(void **state)
{
	assert_place("class A {\n g@() {} } }", "", 2);
	assert_place("class A {\n g@() { ' } }", "", 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_member_has_its_class),
		cmocka_unit_test(test_other_functions_have_none),
		cmocka_unit_test(test_brackets_in_text_do_not_count),
		cmocka_unit_test(test_a_source_that_is_not_understood_has_only_lines),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
