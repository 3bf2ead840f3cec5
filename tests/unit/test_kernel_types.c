/* Picking types out of the running kernel's BTF. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "daemon/collect/host_facts.h"
#include "daemon/collect/kernel_types.h"
#include "lib/host.h"

/* Returns how many members were compared. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as structures nest */
static size_t compare(const struct btf *a, uint32_t in_a, const struct btf *b, uint32_t in_b)
{
	const struct btf_type *left = btf__type_by_id(a, in_a), *right = btf__type_by_id(b, in_b);
	size_t members = 0;

	assert_int_equal(left->info, right->info);
	assert_int_equal(btf__resolve_size(a, in_a), btf__resolve_size(b, in_b));
	assert_string_equal(btf__name_by_offset(a, left->name_off),
			    btf__name_by_offset(b, right->name_off));
	if (btf_is_typedef(left) || btf_is_mod(left))
		return compare(a, left->type, b, right->type);
	if (btf_is_array(left))
		return compare(a, btf_array(left)->type, b, btf_array(right)->type);
	for (uint32_t i = 0; btf_is_composite(left) && i < btf_vlen(left); i++) {
		const struct btf_member *one = &btf_members(left)[i],
					*other = &btf_members(right)[i];

		assert_int_equal(one->offset, other->offset);
		assert_string_equal(btf__name_by_offset(a, one->name_off),
				    btf__name_by_offset(b, other->name_off));
		members += 1 + compare(a, one->type, b, other->type);
	}
	return members;
}

static void a_flavour_brings_its_structure_whole_and_little_else(void **state)
{
	__cleanup(btf__freep) struct btf *kernel = btf__parse_raw(HOST_BTF);
	__cleanup(btf__freep) struct btf *object = btf__new_empty(), *picked = NULL;
	int original, copy;

	if (!kernel) {
		print_message("this kernel has no BTF");
		skip();
	}
	assert_true(btf__add_struct(object, "task_struct___flavour", 0) > 0);
	assert_true(btf__add_struct(object, "no_kernel_has_this", 0) > 0);
	assert_int_equal(kernel_types_pick(kernel, object, &picked), 0);

	original = btf__find_by_name_kind(kernel, "task_struct", BTF_KIND_STRUCT);
	copy = btf__find_by_name_kind(picked, "task_struct", BTF_KIND_STRUCT);
	assert_true(original > 0 && copy > 0);
	assert_true(compare(kernel, (uint32_t)original, picked, (uint32_t)copy) > 200);
	assert_true(btf__find_by_name_kind(picked, "mm_struct", BTF_KIND_STRUCT) < 0);
	assert_true(btf__type_cnt(picked) < btf__type_cnt(kernel) / 20);
}

static uint32_t word_type_of(const struct btf *kernel)
{
	uint32_t facts[HOST_FACT_COUNT] = { 0 };

	host_facts_find(kernel, facts);
	return facts[HOST_WORD_TYPE];
}

static void only_a_recent_kernel_gets_plain_loads(void **state)
{
	__cleanup(btf__freep) struct btf *kernel = btf__new_empty();
	int word = btf__add_struct(kernel, "timespec64", 16);
	int prototype = btf__add_func_proto(kernel, 0);

	btf__add_func(kernel, "bpf_rdonly_cast", BTF_FUNC_STATIC, prototype);
	assert_int_equal(word_type_of(kernel), 0);
	btf__add_func(kernel, "bpf_copy_from_user_str", BTF_FUNC_STATIC, prototype);
	assert_int_equal(word_type_of(kernel), word);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_flavour_brings_its_structure_whole_and_little_else),
		cmocka_unit_test(only_a_recent_kernel_gets_plain_loads),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
