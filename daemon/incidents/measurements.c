#include "daemon/incidents/measurements.h"

#include "lib/hash.h"

/* Fewer retransmits than this in a second are no loss worth a word, whatever their share. */
#define LEAST_RETRANSMITS 3
#define ALWAYS_WAITING_THREADS 0.4
#define LEAST_CORES 1e-4

struct measuring {
	struct measurements *out;
	const struct interval *interval;
	const struct dict *dict;
};

/* In `by_labels`, which otherwise holds a service's index plus 1. */
#define NOWHERE UINT64_MAX

static int64_t add_service(struct measurements *out, uint64_t key, uint32_t labels)
{
	const uint64_t *known = u64map_find(&out->service_index, key);

	if (known)
		return (int64_t)*known;
	if (vec_push(&out->services, (struct service_sighting){ key, .labels = labels }) < 0 ||
	    u64map_set(&out->service_index, key, out->services.count - 1) < 0) {
		out->failed = true;
		return -ENOMEM;
	}
	return (int64_t)out->services.count - 1;
}

static uint64_t find_service(const struct measuring *it, uint32_t labels)
{
	struct measurements *out = it->out;
	uint32_t pid = (uint32_t)strtoul(dict_label(it->dict, labels, LABEL_PID), NULL, 10);
	struct service_sighting *service;
	int64_t index;

	if (labels_of_no_service(it->dict, labels) ||
	    (out->wanted && !out->wanted(out->data, labels)))
		return NOWHERE;
	index = add_service(out, service_key(it->dict, labels), labels);
	if (index < 0)
		return NOWHERE;
	service = &out->services.items[index];
	if (pid && (!service->lowest_pid || pid < service->lowest_pid))
		service->lowest_pid = pid;
	return (uint64_t)index;
}

/* NULL if the row is of no service, or is not wanted. It moves when another is added. */
static struct service_sighting *service_of(const struct measuring *it, uint32_t labels)
{
	uint64_t *route = u64map_slot(&it->out->by_labels, labels);

	it->out->failed |= !route;
	if (route && !*route) {
		uint64_t index = find_service(it, labels);

		*route = index == NOWHERE ? NOWHERE : index + 1;
	}
	return route && *route != NOWHERE ? &it->out->services.items[*route - 1] : NULL;
}

/* Finds or adds a measurement. NULL: out of memory. It moves when another is added. */
static struct measurement *measurement_of(const struct measuring *it, uint64_t service,
					  enum measure measure, uint32_t detail)
{
	struct measurements *out = it->out;
	uint64_t key = measurement_key(service, measure, dict_string(it->dict, detail));
	const uint64_t *known = u64map_find(&out->index, key);

	if (known)
		return &out->list.items[*known];
	if (vec_push(&out->list, (struct measurement){ key, service, measure, .detail = detail }) <
		    0 ||
	    u64map_set(&out->index, key, out->list.count - 1) < 0) {
		out->failed = true;
		return NULL;
	}
	return &out->list.items[out->list.count - 1];
}

static struct measurement *add(struct measurement *to, uint32_t labels, uint64_t amount,
			       uint64_t samples)
{
	if (!to)
		return NULL;
	if (amount >= to->heaviest) {
		to->heaviest = amount;
		to->labels = labels;
	}
	to->sum += amount;
	to->samples += samples;
	return to;
}

static void add_exact(const struct measuring *it, uint64_t service, enum measure measure,
		      uint32_t labels, uint64_t amount)
{
	if (amount)
		add(measurement_of(it, service, measure, 0), labels, amount, 0);
}

static int64_t end_of(const struct process *process)
{
	return process->started_ns + (int64_t)MIN(process->lifetime_ns, STORE_MAX_TIME - 1);
}

/* Processes that die together are one failure. It is another if one was started after that. */
static void measure_failure(const struct measuring *it, const struct process *process)
{
	const struct service_sighting *service =
		process->value[PROCESS_FAILURES] ? service_of(it, process->labels) : NULL;
	struct measurement *failures =
		service ? measurement_of(it, service->key, MEASURE_RESTARTS, 0) : NULL;

	if (failures && !failures->sum)
		add(failures, process->labels, 1, 0);
	if (failures && process->started_ns >= service->first_failure_ns)
		add(failures, process->labels, process->value[PROCESS_FAILURES], 0);
}

static void measure_process(const struct measuring *it, const struct process *process)
{
	struct service_sighting *service = service_of(it, process->labels);
	const uint64_t *value = process->value;
	uint32_t labels = process->labels;

	if (!service)
		return;
	service->accounted = true;
	if (value[PROCESS_FAILURES]) {
		service->failed_after_ns = MAX(service->failed_after_ns, process->lifetime_ns);
		service->first_failure_ns =
			MIN(service->first_failure_ns ?: INT64_MAX, end_of(process));
	}
	if (!value[PROCESS_EXITS] && process->pid)
		service->oldest_ns =
			MAX(service->oldest_ns, it->interval->end_ns - process->started_ns);
	it->out->failed |= u64map_set(&it->out->by_pid, process->pid, service->key) < 0;
	add_exact(it, service->key, MEASURE_CPU, labels, value[PROCESS_CPU_NS]);
	add_exact(it, service->key, MEASURE_IO, labels,
		  value[PROCESS_READ_BYTES] + value[PROCESS_WRITTEN_BYTES]);
	add_exact(it, service->key, MEASURE_FORKS, labels, value[PROCESS_FORKS]);
	add_exact(it, service->key, MEASURE_MEMORY_GROWTH, labels,
		  value[PROCESS_ANON_BYTES] + value[PROCESS_SWAP_BYTES]);
}

static void measure_cpu(const struct measuring *it, const struct sample *sample)
{
	const struct service_sighting *service = service_of(it, sample->labels);
	const struct measurements *out = it->out;

	if (!service) {
		if (sample_in_interrupt(it->dict, sample) &&
		    (!out->wanted || out->wanted(out->data, sample->labels)))
			add(measurement_of(it, MACHINE_SERVICE, MEASURE_INTERRUPTS, 0), 0,
			    sample->value, sample->count);
		return;
	}
	if (!service->accounted)
		add(measurement_of(it, service->key, MEASURE_CPU, 0), sample->labels, sample->value,
		    sample->count);
	if (sample_in_collector(it->dict, sample))
		add(measurement_of(it, service->key, MEASURE_COLLECTOR, 0), sample->labels,
		    sample->value, sample->count);
}

/* The measurement that a wait, or a sample of the blockers signal, belongs to; or NULL. */
static struct measurement *measurement_of_wait(const struct measuring *it, uint32_t labels)
{
	const struct service_sighting *service = service_of(it, labels);
	enum measure measure = service ? measure_of_wait(it->dict, labels) : MEASURE_COUNT;

	return measure == MEASURE_COUNT ? NULL : measurement_of(it, service->key, measure, 0);
}

static void measure_wait(const struct measuring *it, const struct sample *sample)
{
	struct measurement *waits = add(measurement_of_wait(it, sample->labels), sample->labels,
					sample->value, sample->count);

	if (waits && wait_may_be_idle(it->dict, sample->labels))
		waits->doubtful_sum += sample->value;
}

static uint64_t blocker_key(const struct measuring *it, uint32_t labels)
{
	const char *name = dict_label(it->dict, labels, LABEL_BLOCKER);
	uint64_t pid = strtoull(dict_label(it->dict, labels, LABEL_BLOCKER_PID), NULL, 10);
	uint64_t circle = strtoull(dict_label(it->dict, labels, LABEL_DEADLOCK), NULL, 10);
	const uint64_t *service = pid ? u64map_find(&it->out->by_pid, pid) : NULL;

	if (circle)
		return hash_u64(circle);
	return service ? *service : hash_bytes(name, strlen(name)) + pid;
}

static void measure_blocker(const struct measuring *it, const struct sample *sample)
{
	struct measurement *waits = measurement_of_wait(it, sample->labels);

	if (!waits)
		return;
	waits->blocked_sum += sample->value;
	if (sample->value > waits->heaviest_blocked) {
		waits->heaviest_blocked = sample->value;
		waits->blocker = blocker_key(it, sample->labels);
	}
}

/* The locks signal has the waits that spin too, and most of those that sleep. */
static void measure_lock(const struct measuring *it, const struct sample *sample)
{
	const struct service_sighting *service = service_of(it, sample->labels);
	struct measurement *waits =
		service ? measurement_of(it, service->key, MEASURE_KERNEL_LOCK_WAITS, 0) : NULL;

	if (!waits)
		return;
	waits->traced_sum += sample->value;
	waits->labels = waits->labels ?: sample->labels;
}

static void measure_timing(const struct measuring *it, const struct timing *timing)
{
	const struct service_sighting *service = service_of(it, timing->labels);
	uint32_t probe = dict_labels(it->dict, timing->labels)->value[LABEL_PROBE];

	if (service && timing->sum_ns)
		add(measurement_of(it, service->key, MEASURE_CALL_TIME, probe), timing->labels,
		    timing->sum_ns, timing->count);
}

static void measure_event(const struct measuring *it, const struct event *event)
{
	uint32_t cgroup = dict_labels(it->dict, event->labels)->value[LABEL_CGROUP];
	bool killed = event->kind == EVENT_OOM_KILL;
	const struct service_sighting *service;
	struct measurement *events;

	if (event->kind == EVENT_UNIT_STOP)
		vec_foreach(member, &it->out->services)
			member->unit_stopped |=
				dict_labels(it->dict, member->labels)->value[LABEL_CGROUP] ==
				cgroup;
	service = killed || event->kind == EVENT_CRASH ? service_of(it, event->labels) : NULL;
	if (!service)
		return;
	events = add(measurement_of(it, service->key, killed ? MEASURE_OOM_KILLS : MEASURE_CRASHES,
				    event->detail),
		     event->labels, MAX(event->count, 1), 0);
	if (!events)
		return;
	events->first_ns = MIN(events->first_ns ?: INT64_MAX, event->time_ns);
	events->last_ns = MAX(events->last_ns, MAX(event->time_ns, event->last_ns));
}

static void set_share(const struct measuring *it, enum measure measure, uint32_t detail,
		      uint64_t part, uint64_t whole)
{
	struct measurement *share = measurement_of(it, MACHINE_SERVICE, measure, detail);

	if (share && whole)
		share->value = (double)part / (double)whole;
}

static void measure_machine(const struct measuring *it)
{
	const struct interval *interval = it->interval;
	const uint64_t *value = interval->machine.value;
	uint64_t again = value[MACHINE_TCP_RETRANSMITS];

	add_service(it->out, MACHINE_SERVICE, 0);
	if (it->out->wanted && !it->out->wanted(it->out->data, 0))
		return;
	vec_foreach(mount, &interval->devices[DEVICE_FILESYSTEM])
		set_share(it, MEASURE_DISK_FULL, mount->name,
			  MAX(mount->value[FILESYSTEM_FULL_PPM],
			      mount->value[FILESYSTEM_INODES_FULL_PPM]),
			  1000000);
	/* A daemon that observes one cgroup is not to report what befalls the others. */
	if (interval->machine.scope)
		return;
	set_share(it, MEASURE_STEAL, 0, value[MACHINE_STEAL_NS],
		  interval->duration_ns * interval->machine.cpus);
	if ((double)again * NS_PER_SEC >= LEAST_RETRANSMITS * (double)interval->duration_ns)
		set_share(it, MEASURE_PACKET_LOSS, 0, again,
			  again + value[MACHINE_TCP_SENT_SEGMENTS]);
}

static void finish(struct measurement *it, double duration_ns)
{
	double sum = (double)MAX(it->sum, it->traced_sum);

	if (it->traced_sum > it->sum)
		it->samples = 0;
	it->doubtful = it->doubtful_sum > it->sum / 2;
	it->may_be_idle = it->doubtful && it->blocked_sum < it->sum / 2;
	switch (measures[it->measure].unit) {
	case MEASURED_IN_THREADS:
	case MEASURED_IN_CORES:
		it->value = sum / duration_ns;
		break;
	case MEASURED_IN_BYTES_PER_SECOND:
	case MEASURED_IN_EVENTS_PER_SECOND:
		it->value = sum * NS_PER_SEC / duration_ns;
		break;
	case MEASURED_IN_NANOSECONDS:
		it->value = sum / (double)MAX(it->samples, 1);
		break;
	case MEASURED_IN_EVENTS:
	case MEASURED_IN_BYTES:
		it->value = sum;
		break;
	case MEASURED_IN_SHARE:
	case MEASURED_IN_RATIO:
		break;
	}
}

/* A client that sends its next request as soon as it has an answer waits all the time, well or not.
 */
static void measure_slowdown(const struct measuring *it, struct measurement waits)
{
	const struct measurement *cpu =
		measurements_find(it->out, measurement_key(waits.service, MEASURE_CPU, ""));
	double cores = MAX(cpu ? cpu->value : 0, LEAST_CORES);
	struct measurement *slowdown;

	if ((waits.measure != MEASURE_PEER_WAITS && waits.measure != MEASURE_REMOTE_FILE_WAITS &&
	     waits.measure != MEASURE_DISK_WAITS) ||
	    waits.value < ALWAYS_WAITING_THREADS || waits.may_be_idle ||
	    !service_of(it, waits.labels)->accounted)
		return;
	slowdown = measurement_of(it, waits.service, MEASURE_SLOWDOWN,
				  dict_labels(it->dict, waits.labels)->value[LABEL_CAUSE]);
	if (!slowdown)
		return;
	slowdown->labels = waits.labels;
	slowdown->blocker = waits.blocker;
	slowdown->value = waits.value / cores;
}

void measurements_free(struct measurements *measurements)
{
	vec_free(&measurements->services);
	vec_free(&measurements->list);
	u64map_free(&measurements->service_index);
	u64map_free(&measurements->index);
	u64map_free(&measurements->by_labels);
	u64map_free(&measurements->by_pid);
	measurements->failed = false;
}

int measure_interval(struct measurements *measurements, const struct interval *interval)
{
	const struct measuring it = { measurements, interval, interval->dict };

	measurements_free(measurements);
	/* The processes come first, since their exact accounts take the place of samples. */
	vec_foreach(process, &interval->processes)
		measure_process(&it, process);
	vec_foreach(process, &interval->processes)
		measure_failure(&it, process);
	vec_foreach(sample, &interval->samples[SIGNAL_CPU])
		measure_cpu(&it, sample);
	vec_foreach(sample, &interval->samples[SIGNAL_WAITS])
		measure_wait(&it, sample);
	vec_foreach(sample, &interval->samples[SIGNAL_BLOCKERS])
		measure_blocker(&it, sample);
	vec_foreach(sample, &interval->samples[SIGNAL_LOCKS])
		measure_lock(&it, sample);
	vec_foreach(timing, &interval->timings)
		measure_timing(&it, timing);
	vec_foreach(event, &interval->events)
		measure_event(&it, event);
	measure_machine(&it);
	vec_foreach(measurement, &measurements->list)
		finish(measurement, (double)MAX(interval->duration_ns, 1));
	for (size_t i = 0, count = measurements->list.count; i < count && !measurements->failed;
	     i++)
		measure_slowdown(&it, measurements->list.items[i]);
	return measurements->failed ? -ENOMEM : 0;
}

const struct service_sighting *measurements_service(const struct measurements *measurements,
						    uint64_t key)
{
	const uint64_t *index = u64map_find(&measurements->service_index, key);

	return index ? &measurements->services.items[*index] : NULL;
}

const struct measurement *measurements_find(const struct measurements *measurements, uint64_t key)
{
	const uint64_t *index = u64map_find(&measurements->index, key);

	return index ? &measurements->list.items[*index] : NULL;
}
