#include "daemon/collect/latency/read/rows.h"

uint32_t rows_during(const struct rows *rows, struct dict *dict, const uint16_t *probes)
{
	char text[CALL_MARK_DEPTH * PROBE_NAME_SIZE] = "", *end = text;

	for (size_t i = 0; i < CALL_MARK_DEPTH; i++) {
		const struct probe *probe = probe_of_id(rows->table, probes[i]);

		if (probe && end > text)
			*end++ = LABEL_SEPARATOR;
		if (probe)
			end = stpcpy(end, probe->request.name);
	}
	return dict_add_string(dict, text);
}

uint32_t rows_labels(struct rows *rows, struct interval *interval, const struct series *series,
		     bool has_task)
{
	const struct probe *probe = probe_of_id(rows->table, series->probe);
	struct dict *dict = interval->dict;
	struct labels labels = { 0 };

	if (has_task)
		labels = collect_labels(rows->programs->collect, interval, &series->task, NULL);
	else
		labels.value[LABEL_COMM] = dict_add_string(dict, "[other]");
	labels.value[LABEL_PROBE] = dict_add_string(dict, probe->request.name);
	labels.value[LABEL_ERROR] = error_label(dict, series->error);
	labels.value[LABEL_DURING] = rows_during(rows, dict, series->during);
	labels.value[LABEL_FIELDS] =
		values_label(&rows->devices, dict, &probe->target.values, &series->values, false);
	return dict_add_labels(dict, &labels);
}

int rows_add_call(struct rows *rows, struct interval *interval, const struct call_report *report,
		  bool in_flight)
{
	const struct probe *probe = probe_of_id(rows->table, report->probe);
	const struct call_measure *measure = &report->measure;
	struct series series = { .probe = report->probe,
				 .error = error_of(measure),
				 .values = report->values,
				 .task = report->origin.task };
	struct call call = {
		.tid = report->origin.tid,
		.start_ns = collect_wall_time(rows->programs->collect, report->start_ns),
		.duration_ns = measure->duration_ns,
		.on_cpu_ns = measure->on_cpu_ns,
		.run_queue_ns = measure->run_queue_ns,
		.in_flight = in_flight,
		.split = measure->split,
	};

	if (!probe)
		return 0;
	/* Readers must see no address, of the kernel's or of another user's process. */
	call.has_result = measure->has_result && measure->result == (int32_t)measure->result &&
			  (series.error || !measure->result || !probe->target.returns_address);
	call.result = call.has_result ? measure->result : 0;
	memcpy(series.during, measure->during, sizeof(series.during));
	call.labels = rows_labels(rows, interval, &series, true);
	call.detail = values_label(&rows->devices, interval->dict, &probe->target.values,
				   &report->values, true);
	call.stack = stacks_resolve(rows->stacks, interval, report->origin.stack, NULL);
	return vec_push(&interval->calls, call);
}
