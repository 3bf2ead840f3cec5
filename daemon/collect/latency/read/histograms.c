#include "daemon/collect/latency/read/histograms.h"

#include <math.h>

#include "skel/latency.skel.h"

/* One side of the table of series. */
struct side {
	struct series *series;
	uint32_t first, count;
	uint32_t *labels; /* For each series, once it is needed. */
};

/* NULL for a cell that is free or has no known probe. */
static const struct series *series_of(const struct rows *rows, const struct side *side,
				      const struct cell *cell)
{
	uint32_t index = CELL_SERIES(cell->tag) - side->first;

	if (!cell->count || index >= side->count)
		return NULL;
	return probe_of_id(rows->table, side->series[index].probe) ? &side->series[index] : NULL;
}

/* Shares a probe's untimed calls out over its cells, so that the total stays exact. */
static void add_untimed(struct call_counts *calls, struct timing *timing)
{
	unsigned __int128 untimed = calls->untimed;
	uint64_t before = (uint64_t)(untimed * calls->added / calls->timed), count = timing->count;
	double scale;

	calls->added += count;
	timing->count += (uint64_t)(untimed * calls->added / calls->timed) - before;
	scale = (double)timing->count / (double)count;
	timing->sum_ns = (uint64_t)llround((double)timing->sum_ns * scale);
	timing->on_cpu_ns = (uint64_t)((double)timing->on_cpu_ns * scale);
	timing->run_queue_ns = (uint64_t)((double)timing->run_queue_ns * scale);
}

static int add_cell(struct rows *rows, struct interval *interval, const struct side *side,
		    const struct cell *cell, struct call_counts *calls)
{
	const struct series *series = series_of(rows, side, cell);
	uint32_t index = CELL_SERIES(cell->tag) - side->first;
	struct timing timing = { .bucket = CELL_BUCKET(cell->tag),
				 .count = cell->count,
				 .sum_ns = cell->sum_ns,
				 .max_ns = cell->max_ns,
				 .on_cpu_ns = cell->on_cpu_ns,
				 .run_queue_ns = cell->run_queue_ns };

	if (!series)
		return 0;
	if (!side->labels[index])
		side->labels[index] =
			rows_labels(rows, interval, series, index < rows->programs->series.fine);
	timing.labels = side->labels[index];
	if (calls[series->probe].untimed && calls[series->probe].timed)
		add_untimed(&calls[series->probe], &timing);
	timing.split_ns = series->split ? timing.sum_ns : 0;
	if (probe_of_id(rows->table, series->probe)->target.hook == HOOK_EVENT) {
		struct sample event = { .labels = timing.labels, .count = timing.count };

		event.stack = stacks_resolve(rows->stacks, interval, series->stack, NULL);
		if (vec_push(&interval->probe_events, event) < 0)
			return -ENOMEM;
	}
	return vec_push(&interval->timings, timing);
}

static int drain_side(struct rows *rows, uint32_t which, struct interval *interval,
		      struct call_counts *calls)
{
	const struct programs *programs = rows->programs;
	/* Mapped only now, or they would count in the daemon's memory as in the kernel's. */
	__cleanup(mapping_close) struct mapping series_table = { 0 };
	__cleanup(mapping_close) struct mapping cell_table = { 0 };
	uint32_t series_count = programs->series.fine + programs->series.coarse;
	size_t cell_count = programs->cells.fine + programs->cells.coarse;
	__autofree uint32_t *labels = calloc(series_count, sizeof(*labels));
	struct side side = { NULL, which * series_count, series_count, labels };
	int r = labels ? mapping_open(&series_table, programs->base->maps.series_table) : -ENOMEM;
	struct cell *cells;

	if (r == 0)
		r = mapping_open(&cell_table, programs->base->maps.cell_table);
	if (r < 0)
		return r;
	bpf_map_update_elem(bpf_map__fd(programs->base->maps.side_usages), &which,
			    &(struct side_usage){ 0 }, BPF_ANY);
	side.series = (struct series *)series_table.data + side.first;
	cells = (struct cell *)cell_table.data + which * cell_count;
	for (const struct cell *cell = cells; cell < cells + cell_count; cell++)
		if (series_of(rows, &side, cell))
			calls[series_of(rows, &side, cell)->probe].timed += cell->count;
	for (struct cell *cell = cells; cell < cells + cell_count; cell++) {
		if (r == 0 && cell->tag)
			r = add_cell(rows, interval, &side, cell, calls);
		*cell = (struct cell){ 0 };
	}
	for (uint32_t i = 0; i < side.count; i++)
		side.series[i].hash = 0;
	return r;
}

int histograms_drain(struct rows *rows, uint32_t which, struct interval *interval,
		     struct call_counts *calls)
{
	struct side_usage used;
	int r = bpf_map_lookup_elem(bpf_map__fd(rows->programs->base->maps.side_usages), &which,
				    &used);

	return r == 0 && used.has_series ? drain_side(rows, which, interval, calls) : r;
}
