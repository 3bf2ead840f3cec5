/* Reports cgroups as they come and go, so that one which is gone by the next drain has a name. */
#include "bpf/common/common.bpf.h"
#include "include/bpf/cgroups.h"

#include <bpf/bpf_tracing.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct cgroup_root {
	int hierarchy_id;
};

struct cgroup___rooted {
	struct cgroup_root *root;
};

struct kernfs_node___named {
	const char *name;
};

#pragma clang attribute pop

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096); /* The daemon sets it. */
} cgroup_events SEC(".maps");

__u64 events_dropped;

static __always_inline bool is_observed(struct cgroup *cgroup)
{
	struct control *control = control_get();
	struct cgroup_subsys_state *css = &cgroup->self;

	/* The tracepoints fire for the hierarchies of cgroup v1 too. */
	if (!control || ((struct cgroup___rooted *)cgroup)->root->hierarchy_id != 0)
		return false;
	if (!control->only_cgroup)
		return true;
	for (int i = 0; i <= SCOPE_DEPTH && css; i++) {
		if (css->cgroup->kn->id == control->only_cgroup)
			return true;
		css = css->parent;
	}
	return false;
}

static __always_inline int report(struct cgroup *cgroup, bool removed)
{
	struct cgroup_event event = { .removed = removed };
	struct kernfs_node___named *node = (void *)cgroup->kn;
	long size;

	if (!is_observed(cgroup))
		return 0;
	event.id = cgroup->kn->id;
	event.parent = cgroup->self.parent->cgroup->kn->id;
	size = bpf_probe_read_kernel_str(event.name, sizeof(event.name), node->name);
	if (size <= 0 || size > CGROUP_NAME_SIZE ||
	    bpf_ringbuf_output(&cgroup_events, &event,
			       __builtin_offsetof(struct cgroup_event, name) + size, 0) < 0)
		__sync_fetch_and_add(&events_dropped, 1);
	return 0;
}

SEC("tp_btf/cgroup_mkdir")
int BPF_PROG(cgroup_made, struct cgroup *cgroup)
{
	return report(cgroup, false);
}

SEC("tp_btf/cgroup_rmdir")
int BPF_PROG(cgroup_removed, struct cgroup *cgroup)
{
	return report(cgroup, true);
}
