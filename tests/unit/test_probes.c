/* Tracepoint formats, how rules are applied, and how values are spelled. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>

#include "daemon/collect/latency/read/values.h"
#include "daemon/collect/latency/requests.h"
#include "lib/file.h"

static void a_format_gives_kinds_and_signs(void **state)
{
	__autofree char *text = NULL;
	struct event_format format;

	assert_int_equal(file_read("tests/fuzz/corpus/probes/format", MIB, &text, NULL), 0);
	assert_int_equal(format_parse(text, &format), 0);
	assert_int_equal(format.id, 12);
	assert_null(format_field(&format, "common_type"));
	assert_true(format_field(&format, "error")->negated);
	assert_true(format_field(&format, "dev")->is_device);
	assert_false(format_field(&format, "dev")->negated);
	assert_int_equal(format_field(&format, "rwbs")->location.kind, FIELD_CHARS);
	assert_int_equal(format_field(&format, "name")->location.kind, FIELD_DATA_LOC);
	assert_int_equal(format_field(&format, "name")->location.offset, 28);
	assert_true(format_field(&format, "at")->is_pointer);
}

static void change(struct rules *rules, const char *text, bool removes, enum rule_source source,
		   int64_t until)
{
	assert_int_equal(rules_append(rules, text, removes, source, until), 0);
	rules_simplify(rules);
}

/* The names that the rules ask for, with no tracefs: system calls and ready-made probes alone. */
static void assert_requests(struct rules *rules, const char *expected)
{
	__cleanup(catalog_free) struct catalog catalog = { 0 };
	__cleanup(requests_free) struct probe_requests requests = { 0 };
	char names[256] = "", *end = names;

	assert_int_equal(catalog_load(-ENOENT, &catalog), 0);
	assert_int_equal(requests_of_rules(rules, &catalog, &requests), 0);
	vec_foreach(request, &requests.list)
		end = stpcpy(stpcpy(end, end > names ? " " : ""), request->name);
	assert_string_equal(names, expected);
}

static void later_rules_win_until_they_run_out(void **state)
{
	__cleanup(rules_free) struct rules rules = { 0 };

	change(&rules, "nfs:*", false, SOURCE_DEFAULT, 0);
	change(&rules, "nfs_*", true, SOURCE_ADDED, 100);
	change(&rules, "nfs_write", false, SOURCE_ADDED, 0);
	change(&rules, "s=syscall:fsync", false, SOURCE_ADDED, 200);
	assert_requests(&rules, "nfs_write s");
	assert_int_equal(rules_next_expiry(&rules), 100);
	assert_true(rules_expire(&rules, 100));
	assert_requests(&rules, "nfs_read nfs_write nfs_commit s");
	assert_true(rules_expire(&rules, 200));
	assert_requests(&rules, "nfs_read nfs_write nfs_commit");
}

static void repeated_changes_do_not_pile_up(void **state)
{
	__cleanup(rules_free) struct rules rules = { 0 };

	for (int i = 0; i < 100; i++) {
		change(&rules, "syscall:f*sync", false, SOURCE_ADDED, 0);
		change(&rules, "fsync", true, SOURCE_ADDED, 0);
	}
	assert_int_equal(rules.list.count, 2);
	assert_requests(&rules, "fdatasync");
}

static void only_saved_rules_come_back(void **state)
{
	__cleanup(rules_free) struct rules rules = { 0 };
	__cleanup(rules_free) struct rules loaded = { 0 };
	struct error error;

	change(&rules, "x=func:/a path:f", false, SOURCE_SAVED, 0);
	change(&rules, "syscall:read", false, SOURCE_ADDED, 0);
	change(&rules, "x", true, SOURCE_ADDED, 0);
	assert_requests(&rules, "read");
	assert_int_equal(rules_save(&rules, getenv("TMPDIR"), &error), 0);
	assert_int_equal(rules_load(&loaded, getenv("TMPDIR")), 0);
	assert_requests(&loaded, "x");
}

static void values_hide_addresses_and_separators(void **state)
{
	__cleanup(dict_freep) struct dict *dict = dict_new();
	__cleanup(devices_free) struct devices devices;
	const struct value_names names = {
		.value = { { "at", VALUE_UNSIGNED },
			   { "n", VALUE_SIGNED },
			   [4] = { "name", VALUE_TEXT } },
		.labels = 1U << 1,
	};
	const struct call_values values = { { 0xffffffff81000000, (uint64_t)-5 }, "a;b\n" };

	devices_init(&devices);
	assert_string_equal(dict_string(dict, values_label(&devices, dict, &names, &values, true)),
			    "n=-5;name=a\\x3bb\\x0a");
	assert_string_equal(dict_string(dict, values_label(&devices, dict, &names, &values, false)),
			    "n=-5");
	assert_string_equal(dict_string(dict, error_label(dict, ENOENT)), "ENOENT");
	assert_string_equal(dict_string(dict, error_label(dict, 516)), "restart");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_format_gives_kinds_and_signs),
		cmocka_unit_test(later_rules_win_until_they_run_out),
		cmocka_unit_test(repeated_changes_do_not_pile_up),
		cmocka_unit_test(only_saved_rules_come_back),
		cmocka_unit_test(values_hide_addresses_and_separators),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
