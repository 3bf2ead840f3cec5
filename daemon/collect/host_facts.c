#include "daemon/collect/host_facts.h"

#include <sys/auxv.h>

#include "include/arch.h"

#define NEW_IN_6_12 "bpf_copy_from_user_str"
#define OLD_HARDIRQ_SHIFT 16
#define NEW_HARDIRQ_SHIFT 24 /* Since the count also tells how often interrupts were disabled. */

/* A variable's offset among the per-CPU ones, or -ENOENT. */
static int64_t per_cpu_offset(const struct btf *btf, const struct btf_type *section,
			      const char *name)
{
	const struct btf_var_secinfo *variables = btf_var_secinfos(section);

	for (size_t i = 0; i < btf_vlen(section); i++) {
		const struct btf_type *variable = btf__type_by_id(btf, variables[i].type);

		if (variable && streq(btf__name_by_offset(btf, variable->name_off), name))
			return variables[i].offset;
	}
	return -ENOENT;
}

/* Whether a task leads to its run queue, which takes CONFIG_FAIR_GROUP_SCHED. */
static bool tasks_have_run_queues(const struct btf *btf)
{
	int id = btf__find_by_name_kind(btf, "sched_entity", BTF_KIND_STRUCT);
	const struct btf_type *entity = id > 0 ? btf__type_by_id(btf, (uint32_t)id) : NULL;

	for (size_t i = 0; entity && i < btf_vlen(entity); i++)
		if (streq(btf__name_by_offset(btf, btf_members(entity)[i].name_off), "cfs_rq"))
			return true;
	return false;
}

/* False if a task does not lead to the per-CPU variable. */
static bool locate_preempt_count(const struct btf *btf, const struct btf_type *section,
				 uint32_t *facts)
{
	int64_t run_queue = per_cpu_offset(btf, section, "runqueues");
	int64_t count = per_cpu_offset(btf, section, "pcpu_hot");

	if (count < 0)
		count = per_cpu_offset(btf, section, "__preempt_count");
	facts[HOST_PREEMPT_COUNT_DISTANCE] = (uint32_t)(count - run_queue);
	return count >= 0 && run_queue >= 0 && tasks_have_run_queues(btf);
}

static void find_preempt_count(const struct btf *btf, uint32_t *facts)
{
	int id = btf__find_by_name_kind(btf, ".data..percpu", BTF_KIND_DATASEC);
	const struct btf_type *section;
	bool is_new;

	if (id < 0)
		return;
	section = btf__type_by_id(btf, (uint32_t)id);
	if (!ARCH_PREEMPT_COUNT_IN_TASK && !locate_preempt_count(btf, section, facts))
		return;
	is_new = per_cpu_offset(btf, section, "local_interrupt_disable_state") >= 0 ||
		 per_cpu_offset(btf, section, "nmi_nesting") >= 0;
	facts[HOST_HARDIRQ_SHIFT] = is_new ? NEW_HARDIRQ_SHIFT : OLD_HARDIRQ_SHIFT;
}

static bool has_function(const struct btf *kernel, const char *name)
{
	return btf__find_by_name_kind(kernel, name, BTF_KIND_FUNC) > 0;
}

void host_facts_find(const struct btf *kernel, uint32_t facts[static HOST_FACT_COUNT])
{
	int word = btf__find_by_name_kind(kernel, "timespec64", BTF_KIND_STRUCT);

	if (word > 0 && has_function(kernel, "bpf_rdonly_cast") &&
	    has_function(kernel, NEW_IN_6_12))
		facts[HOST_WORD_TYPE] = (uint32_t)word;
	find_preempt_count(kernel, facts);
	facts[HOST_PAGE_SHIFT] = (uint32_t)__builtin_ctz((unsigned int)getpagesize());
	/* The kernel puts the program's name at the top of the stack, and that above all else. */
	facts[HOST_ADDRESS_BITS] = (uint32_t)(64 - __builtin_clzl(getauxval(AT_EXECFN)));
}

int host_facts_add(struct btf *types, const uint32_t facts[static HOST_FACT_COUNT])
{
	static const char *const names[HOST_FACT_COUNT] = {
		[HOST_WORD_TYPE] = "HOST_WORD_TYPE",
		[HOST_PREEMPT_COUNT_DISTANCE] = "HOST_PREEMPT_COUNT_DISTANCE",
		[HOST_HARDIRQ_SHIFT] = "HOST_HARDIRQ_SHIFT",
		[HOST_RUNTIMES] = "HOST_RUNTIMES",
		[HOST_CAPTURE_CPUS] = "HOST_CAPTURE_CPUS",
		[HOST_PAGE_SHIFT] = "HOST_PAGE_SHIFT",
		[HOST_ADDRESS_BITS] = "HOST_ADDRESS_BITS",
	};
	int r = btf__add_enum(types, "host_facts", sizeof(*facts));

	for (size_t i = 0; r >= 0 && i < HOST_FACT_COUNT; i++)
		r = btf__add_enum_value(types, names[i], facts[i]);
	return r;
}
