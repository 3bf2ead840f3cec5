/* The services that all collectors share, such as closing an interval early. */
#include "daemon/collect/collector.h"

#include "lib/hash.h"
#include "lib/worker.h"

/* However fast a map fills, an interval is not closed sooner than this. */
#define SHORTEST_INTERVAL_NS (200 * NS_PER_MS)

void *collect_state(const struct collect *collect, const struct collector *collector,
		    struct error *error)
{
	vec_foreach(slot, &collect->slots) {
		if (slot->collector != collector)
			continue;
		if (slot->running)
			return slot->state;
		error_format(error, "%s is not running: %s", collector->name,
			     slot->why_not.message);
	}
	return NULL;
}

void collect_defer(struct collect *collect, void (*job)(void *argument), void *argument)
{
	if (!collect->detacher)
		worker_new("profd-detach", &collect->detacher);
	if (!collect->detacher || worker_post(collect->detacher, job, argument) < 0)
		job(argument);
}

void collect_drain_soon(struct collect *collect)
{
	int64_t age = clock_ns(CLOCK_MONOTONIC) - collect->opened_ns;

	timer_set(collect->close_timer_fd,
		  MAX(MIN(SHORTEST_INTERVAL_NS, collect->config.interval) - age, 0));
}

static struct labels labels_of_task(const struct collect *collect, struct interval *interval,
				    const struct task_labels *task, const struct call_mark *mark)
{
	static const char *const contexts[] = {
		[CONTEXT_USER] = "user",
		[CONTEXT_KERNEL] = "kernel",
		[CONTEXT_SOFTIRQ] = "softirq",
		[CONTEXT_HARDIRQ] = "hardirq",
	};
	const char *context = contexts[task->context % ARRAY_SIZE(contexts)];
	struct dict *dict = interval->dict;
	struct labels labels = { .value[LABEL_CONTEXT] = dict_add_string(dict, context) };

	if (task->context == CONTEXT_SOFTIRQ || task->context == CONTEXT_HARDIRQ) {
		labels.value[LABEL_COMM] = dict_add_format(dict, "[%s]", context);
		labels.value[LABEL_COMMAND] = labels.value[LABEL_COMM];
		labels.value[LABEL_CPU] = dict_add_format(dict, "%u", task->cpu);
		return labels;
	}
	labels.value[LABEL_PID] = dict_add_format(dict, "%u", task->pid);
	labels.value[LABEL_UID] = dict_add_format(dict, "%u", task->uid);
	labels.value[LABEL_COMM] = dict_add_field(dict, task->comm, sizeof(task->comm));
	labels.value[LABEL_THREAD] = dict_add_field(dict, task->thread, sizeof(task->thread));
	labels.value[LABEL_COMMAND] = labels.value[LABEL_COMM]; /* Unless a collector knows more. */
	if (task->tid)
		labels.value[LABEL_TID] = dict_add_format(dict, "%u", task->tid);
	if (task->run)
		labels.value[LABEL_RUN] = dict_add_format(dict, "%u", task->run);
	vec_foreach(slot, &collect->slots)
		if (slot->running && slot->collector->label)
			slot->collector->label(slot->state, interval, task, mark, &labels);
	return labels;
}

uint32_t collect_label_set(struct collect *collect, struct interval *interval,
			   const struct task_labels *task, const struct call_mark *mark)
{
	static const struct call_mark no_calls;
	uint64_t hash = hash_bytes(task, sizeof(*task)), *known;
	struct labels labels;
	uint32_t id;

	mark = mark ?: &no_calls;
	known = u64map_slot(&collect->label_sets, hash_u64(hash) ^ hash_bytes(mark, sizeof(*mark)));
	if (known && *known)
		return (uint32_t)*known;
	labels = labels_of_task(collect, interval, task, mark);
	id = dict_add_labels(interval->dict, &labels);
	if (known)
		*known = id;
	return id;
}
