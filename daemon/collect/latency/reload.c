#include "daemon/collect/latency/reload.h"

/* A shorter call of a kernel function is no reason to wait, or a busy one would never be reloaded.
 */
#define LONG_CALL_NS (10 * NS_PER_MS)

struct renewal {
	struct links *links;
	struct links copy;
};

struct reload {
	struct attacher *attacher;
	struct probe_table *table; /* This thread alone changes it, so reading needs no lock. */
	enum program_group group;
	struct u64map programs;
	VEC(struct renewal) renewals;
};

static bool is_in_group(const struct reload *reload, const struct probe *probe)
{
	return probe && probe->state == PROBE_WATCHED &&
	       group_of_target(&probe->target) == reload->group;
}

static int refuse_long_call(void *data, const void *record)
{
	const struct reload *reload = data;
	const struct call_report *call = record;

	return is_in_group(reload, probe_of_id(reload->table, call->probe)) &&
			       call->measure.duration_ns > LONG_CALL_NS
		       ? -EBUSY
		       : 0;
}

static int check_calls_in_flight(struct reload *reload)
{
	bool any = false;

	vec_foreach(probe, &reload->table->list)
		any |= is_in_group(reload, *probe);
	if (!any || reload->group != GROUP_KERNEL_FUNCTIONS)
		return 0;
	return iterator_run(reload->attacher->programs->set[SET_BASE].fd[BASE_LIST_THREADS], 0,
			    sizeof(struct call_report), refuse_long_call, reload);
}

static int renew(struct reload *reload, struct links *links)
{
	if (vec_push(&reload->renewals, (struct renewal){ .links = links }) < 0)
		return -ENOMEM;
	return links_copy(links, &reload->programs,
			  &reload->renewals.items[reload->renewals.count - 1].copy);
}

static int attach_beside(struct reload *reload)
{
	struct links *links;
	int r = 0;

	for (enum program_set set = 0; r == 0 && set < SET_COUNT; set++)
		if (group_of_set(set) == reload->group)
			r = renew(reload, &reload->attacher->shared[set]);
	vec_foreach(probe, &reload->table->list) {
		struct attachment *attachment = &(*probe)->attachment;

		if (r < 0 || !is_in_group(reload, *probe))
			continue;
		r = renew(reload, &attachment->links);
		for (size_t i = 0; r == 0 && (links = uprobes_links(attachment->uprobes, i)); i++)
			r = renew(reload, links);
	}
	return r;
}

static void switch_over(struct reload *reload)
{
	struct programs *programs = reload->attacher->programs;

	programs_take_next(programs, reload->group, &reload->programs);
	vec_foreach(probe, &reload->table->list)
		if (is_in_group(reload, *probe))
			programs->plans[(*probe)->attachment.id].generation =
				programs->generation[reload->group];
	vec_foreach(renewal, &reload->renewals)
		links_swap(renewal->links, &renewal->copy);
}

/* Calls that the change has cut off from their ends must not be listed as in flight for ever. */
static void forget_open_calls(struct reload *reload)
{
	vec_foreach(probe, &reload->table->list)
		if (is_in_group(reload, *probe))
			reload->attacher->programs->plans[(*probe)->attachment.id].since_ns =
				(uint64_t)clock_ns(CLOCK_MONOTONIC);
}

int reload_group(struct attacher *attacher, struct probe_table *table, enum program_group group,
		 const atomic_bool *hurry, struct error *error)
{
	struct reload reload = { attacher, table, .group = group };
	struct links closing = { 0 };
	int r = check_calls_in_flight(&reload);

	if (r == 0)
		r = programs_load_next(attacher->programs, group, &reload.programs, error);
	if (r == 0) /* Loading may have taken seconds. */
		r = check_calls_in_flight(&reload);
	if (r == 0)
		r = attach_beside(&reload);
	if (r == 0)
		switch_over(&reload);
	vec_foreach(renewal, &reload.renewals)
		links_take(&closing, &renewal->copy);
	links_close(&closing, hurry);
	if (group == GROUP_KERNEL_FUNCTIONS && reload.renewals.count)
		forget_open_calls(&reload);
	u64map_foreach(entry, &reload.programs)
		close((int)entry->value);
	u64map_free(&reload.programs);
	vec_free(&reload.renewals);
	return r;
}
