#include "daemon/collect/latency/target/functions.h"

#include <bpf/btf.h>

#include "daemon/collect/latency/target/spec.h"
#include "lib/text.h"

#define SYMBOL_SIZE 512

DEFINE_CLEANUP(struct btf *, btf__free)

static const char *unsafe_because(const char *name)
{
	if (matches_any(
		    "*bpf* htab_* *_map_*_elem lookup_*elem_raw *local_storage* *trace_* "
		    "*kprobe* *kretprobe* *rethook* perf_* *irq_work* *_nofault* *unwind* "
		    "get_perf_callchain *callchain_entry *text_poke* ktime_get* *sched_clock* "
		    "read_tsc arch_counter_* memcpy* memset* memmove migrate_disable migrate_enable "
		    "preempt_*",
		    name))
		return "BPF and tracing run through it";
	if (matches_any("*spin_*lock* _raw_* queued_* __pv_* pv_* kvm_wait *rcu_* *_rcu *lockdep* "
			"lock_acquire lock_release",
			name))
		return "the locks of BPF's maps use it";
	if (matches_any("*kmalloc* kfree* kmem_cache_* __kmem_cache_* *slab* *alloc_pages* "
			"*alloc_frozen_pages* get_page_from_freelist rmqueue* pcpu_* *obj_cgroup* "
			"*objcg* *_obj_stock unit_alloc unit_free",
			name))
		return "BPF's allocator uses it";
	if (matches_any("__switch_to* finish_task_switch* ret_from_fork* asm_* exc_* *nmi* "
			"irq_enter* irq_exit* *irqentry* native_* *cpuidle* *default_idle* "
			"do_idle arch_cpu_idle* cpu_do_idle cpu_switch_to el0* el1* do_el0* "
			"do_el1* *_debug_exception call_on_irq_stack",
			name))
		return "it runs while the CPU changes its task, mode or power state";
	return NULL;
}

/* Finds a function in kallsyms, and its module, which is "" for the kernel itself. */
static int find_function(const char *name, char *module, struct error *error)
{
	__cleanup(fclosep) FILE *file = fopen("/proc/kallsyms", "re");
	struct nearest nearest = { .typed = name };
	char line[2 * SYMBOL_SIZE], best[SYMBOL_SIZE] = "", symbol[SYMBOL_SIZE], type;

	if (!file)
		return error_set(error, -errno, "cannot read /proc/kallsyms: %s", strerror(errno));
	while (fgets(line, sizeof(line), file)) {
		const char *suffix;

		*module = '\0';
		if (sscanf(line, "%*s %c %511s [%511[^]]", &type, symbol, module) < 2 ||
		    !strchr("tTwW", type))
			continue;
		if (streq(symbol, name))
			return 0;
		suffix = skip_prefix(symbol, name);
		if (suffix && *suffix == '.' &&
		    !strstr(suffix, ".cold")) { /* A compiler's clone. */
			nearest = (struct nearest){ name, symbol, 0 };
		} else if (symbol[0] == name[0]) {
			nearest_offer(&nearest, symbol);
		}
		if (nearest.best == symbol)
			nearest.best = memcpy(best, symbol, sizeof(best));
	}
	if (*best)
		return error_set(error, -ENOENT, "no kernel function '%s'; did you mean %s?", name,
				 best);
	return error_set(
		error, -ENOENT,
		"no kernel function '%s'; it may be inlined, or in a module that is not loaded",
		name);
}

/* PLAN_RESULT_*, or 0 for a function that returns nothing or has no BTF. */
static uint32_t result_flag(const char *name, const char *module)
{
	__cleanup(btf__freep) struct btf *kernel = btf__load_vmlinux_btf();
	__cleanup(btf__freep) struct btf *split =
		kernel && *module ? btf__load_module_btf(module, kernel) : NULL;
	const struct btf *btf = *module ? split : kernel;
	const struct btf_type *type;
	int id = btf ? btf__find_by_name_kind(btf, name, BTF_KIND_FUNC) : -1;

	if (id <= 0)
		return 0;
	type = btf__type_by_id(btf, btf__type_by_id(btf, (uint32_t)id)->type);
	id = btf__resolve_type(btf, type->type);
	if (id <= 0)
		return 0;
	type = btf__type_by_id(btf, (uint32_t)id);
	if (btf_is_ptr(type))
		return PLAN_RESULT_POINTER;
	if (!btf_is_int(type) || type->size < sizeof(int))
		return 0;
	if (type->size == sizeof(int))
		return btf_int_encoding(type) & BTF_INT_SIGNED ? PLAN_RESULT_INT : 0;
	/* An unsigned long may well be an address. */
	return btf_int_encoding(type) & BTF_INT_SIGNED ? PLAN_RESULT_LONG : PLAN_RESULT_POINTER;
}

int kernel_function_resolve(const char *name, struct target *target, struct error *error)
{
	const char *reason = unsafe_because(name);
	char module[SYMBOL_SIZE] = "";
	int r;

	if (reason)
		return error_set(error, -EACCES, "%s is unsafe to probe: %s; time a caller instead",
				 name, reason);
	r = find_function(name, module, error);
	if (r < 0)
		return r;
	target->hook = HOOK_KERNEL_FUNCTION;
	target->plan.nesting = NEST_KERNEL;
	target->plan.flags = PLAN_ANY_CONTEXT | result_flag(name, module);
	return 0;
}
