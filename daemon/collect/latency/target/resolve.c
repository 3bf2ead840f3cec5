#include "daemon/collect/latency/target/resolve.h"

#include "daemon/collect/latency/target/functions.h"
#include "daemon/collect/latency/target/syscalls.h"
#include "daemon/collect/latency/target/tracepoints.h"

static const struct target block_io = {
	.hook = HOOK_BLOCK,
	.route = { ROUTE_BLOCK },
	.values = { { [BLOCK_DEVICE] = { "dev", VALUE_DISK },
		      [BLOCK_OPERATION] = { "op", VALUE_BLOCK_OPERATION },
		      [BLOCK_SECTOR] = { "sector", VALUE_UNSIGNED },
		      [BLOCK_BYTES] = { "bytes", VALUE_UNSIGNED } },
		    .labels = 1U << BLOCK_DEVICE | 1U << BLOCK_OPERATION },
};
static const struct target run_queue = { HOOK_RUN_QUEUE,
					 { .flags = PLAN_ANY_CONTEXT },
					 .route = { ROUTE_RUN_QUEUE } };

static int resolve_named_pair(const struct spec *spec, const struct catalog *catalog,
			      struct target *target, struct error *error)
{
	const struct pair *pair = catalog_pair(catalog, spec->system, spec->item);

	if (!pair)
		return catalog_no_pair(catalog, spec->system, spec->item, error);
	if (!pair->enter) {
		*target = pair->hook == HOOK_BLOCK ? block_io : run_queue;
		return 0;
	}
	target->plan.nesting = NEST_KERNEL;
	target->fires_alone = streq(pair->name, "nfs_lookup_revalidate");
	if (target->fires_alone)
		target->caveat =
			"lookups that the cache answers may fire only one of its events, and are left out";
	return tracepoints_resolve_pair(pair, pair->system, catalog, target, error);
}

static bool is_discovered_pair(const struct spec *spec, const struct catalog *catalog)
{
	vec_foreach(pair, &catalog->pairs)
		if (!pair->about && streq(pair->enter, spec->item) &&
		    streq(pair->exit, spec->exit_item))
			return true;
	return false;
}

/* The two events of one system call, or of a discovered pair, are known to stay on one thread. */
static int resolve_any_pair(const struct spec *spec, const struct catalog *catalog,
			    struct target *target, struct error *error)
{
	struct pair pair = { .enter = spec->item, spec->exit_item, spec->keys, spec->fields };
	const char *call = skip_prefix(spec->item, "sys_enter");
	const char *ended = skip_prefix(spec->exit_item, "sys_exit");
	bool is_one_call = call && ended && streq(call, ended);
	int r;

	if (streq(spec->system, spec->exit_system) && streq(spec->item, spec->exit_item))
		return error_set(
			error, -EINVAL,
			"--enter and --exit are the same tracepoint; count it with count:%s:%s",
			spec->system, spec->item);
	snprintf(pair.system, sizeof(pair.system), "%s", spec->system);
	if (is_discovered_pair(spec, catalog))
		target->plan.nesting = NEST_KERNEL;
	else if (*spec->keys && !is_one_call)
		pair.hook = HOOK_KEYED_PAIR;
	r = tracepoints_resolve_pair(&pair, spec->exit_system, catalog, target, error);
	/* The kernel never skips the system call hooks, so they serve a pair that is one call. */
	if (r == 0 && is_one_call && *call && !*spec->fields)
		syscall_resolve(call + 1, target, &(struct error){ 0 });
	return r;
}

int target_resolve(const struct spec *spec, const struct catalog *catalog, struct target *ret,
		   struct error *error)
{
	const char *last = *spec->exit_item ? spec->exit_item : spec->item;

	*ret = (struct target){ .returns_address = matches_any(
					"sys_exit *brk* *mmap* *mremap* *shmat *map_shadow_stack",
					last) };
	switch (spec->kind) {
	case SPEC_NAMED_PAIR:
		return resolve_named_pair(spec, catalog, ret, error);
	case SPEC_ANY_PAIR:
		return resolve_any_pair(spec, catalog, ret, error);
	case SPEC_COUNT:
		return tracepoints_resolve_event(spec->system, spec->item, catalog, ret, error);
	case SPEC_SYSCALL:
		return syscall_resolve(spec->item, ret, error);
	case SPEC_KERNEL_FUNCTION:
		return kernel_function_resolve(spec->item, ret, error);
	case SPEC_USER_FUNCTION: /* Its file may change, so attach/uprobes.c does the rest. */
		*ret = (struct target){ HOOK_USER_FUNCTION, .plan.nesting = NEST_USER };
		return 0;
	}
	return -EINVAL;
}
