/* Works out what bpf/common/context.bpf.h needs to know of the running kernel. */
#include "daemon/collect/kernel_types.h"
#include "daemon/collect/stacks/internal.h"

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

int context_layout_find(struct context_layout *ret)
{
	__cleanup(btf__freep) struct btf *btf = btf__load_vmlinux_btf();
	const struct btf_type *section;
	int64_t count, run_queue;
	bool is_new;
	int id;

	if (!btf)
		return -errno;
	id = btf__find_by_name_kind(btf, ".data..percpu", BTF_KIND_DATASEC);
	if (id < 0 || !tasks_have_run_queues(btf))
		return -ENOENT;
	section = btf__type_by_id(btf, (uint32_t)id);
	run_queue = per_cpu_offset(btf, section, "runqueues");
	count = per_cpu_offset(btf, section, "pcpu_hot");
	if (count < 0)
		count = per_cpu_offset(btf, section, "__preempt_count");
	if (count < 0 || run_queue < 0)
		return -ENOENT;
	is_new = per_cpu_offset(btf, section, "local_interrupt_disable_state") >= 0 ||
		 per_cpu_offset(btf, section, "nmi_nesting") >= 0;
	*ret = (struct context_layout){
		.from_run_queue = count - run_queue,
		.hardirq_shift = is_new ? NEW_HARDIRQ_SHIFT : OLD_HARDIRQ_SHIFT,
		.known = true,
	};
	return 0;
}
