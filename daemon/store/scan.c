/* Reads the intervals of a window, and hands them to a query one by one. */
#include "daemon/store/internal.h"
#include "daemon/store/names_read.h"

struct scanner {
	struct store_reader *reader;
	struct scan *scan;
	struct name_reader names;
	struct ids leaf_stacks;
	size_t thinned_rows;
	struct table tables[TABLE_COUNT]; /* Their rows serve every interval in turn. */
};

static void scanner_free(struct scanner *scanner)
{
	for (int kind = 0; kind < TABLE_COUNT; kind++)
		table_release(&scanner->tables[kind]);
	name_reader_free(&scanner->names);
	vec_free(&scanner->leaf_stacks.list);
}

static int load_variant(struct scanner *scanner, const struct entry *entry, struct table *table,
			enum variant variant)
{
	struct catalog *catalog = scanner->reader->catalog;
	struct unpacker unpacker = { &catalog->codec,	    scanner->scan->detail,
				     name_reader_frame,	    &scanner->names,
				     &scanner->leaf_stacks, scanner->scan->summing,
				     scanner->thinned_rows };

	if (table->kind == TABLE_CALLS && unpacker.detail == DETAIL_LEAF)
		unpacker.detail = DETAIL_FUNCTIONS;
	table->rows.count = 0;
	table->dropped = (struct detail_dropped){ 0 };
	table->start_ns = entry->start_ns - scanner->reader->clock_ns;
	return catalog_load_table(catalog, &unpacker, entry, variant, table);
}

static int load_table(struct scanner *scanner, const struct entry *entry, struct table *table)
{
	struct scan *scan = scanner->scan;
	bool has_labels = entry->tables[VARIANT_LABELS] & TABLE_BIT(table->kind);
	/* The second variant is the smaller one, and does for a scan that needs no functions. */
	bool done = has_labels && scan->coarse && scan->detail == DETAIL_LEAF &&
		    load_variant(scanner, entry, table, VARIANT_LABELS) == 0 &&
		    !(table->dropped.labels & scan->labels);
	int r = done ? 0 : load_variant(scanner, entry, table, VARIANT_MAIN);
	label_mask missed = table->dropped.labels & scan->labels;

	if (r == 0 && missed && has_labels) {
		r = load_variant(scanner, entry, table, VARIANT_LABELS);
		if (r == -EBADMSG || (r == 0 && !(missed & ~table->dropped.labels)))
			r = load_variant(scanner, entry, table, VARIANT_MAIN);
	}
	if (r < 0)
		return r;
	scan->labels_gone |= table->dropped.labels;
	scan->leaves_folded |= table->dropped.leaves;
	scan->stacks_folded |= table->dropped.stacks && scan->detail != DETAIL_LEAF;
	scan->offsets_gone |=
		entry->level > 0 && table->rows.count && table_has_samples(table->kind);
	return 0;
}

static int load_interval(struct scanner *scanner, const struct entry *entry, struct interval *ret)
{
	table_mask wanted =
		scanner->scan->parts | TABLE_BIT(TABLE_MACHINE) | TABLE_BIT(TABLE_COUNTERS);
	uint64_t damaged = 0;

	*ret = (struct interval){
		.dict = scanner->scan->dict,
		.start_ns = entry->start_ns - scanner->reader->clock_ns,
		.end_ns = entry->end_ns - scanner->reader->clock_ns,
		.duration_ns = entry->duration_ns,
	};
	scanner->names.met_damage = false;
	for (int kind = 0; kind < TABLE_COUNT; kind++) {
		int r = wanted & TABLE_BIT(kind)
				? load_table(scanner, entry, &scanner->tables[kind])
				: 0;

		if (r == -EBADMSG && scanner->names.tolerates_damage)
			damaged++;
		else if (r < 0)
			return r;
		table_lend(&scanner->tables[kind], ret);
	}
	interval_count(ret, COUNTER_LOSS, "daemon", LOSS_DAMAGED, damaged);
	if (scanner->names.met_damage)
		interval_notice(ret, "daemon",
				"damage to the store lost some names, which read [unknown]");
	table_borrow(&scanner->tables[TABLE_COUNTERS], ret);
	return ret->dict->failed ? -ENOMEM : 0;
}

static size_t scanner_bytes(const struct scanner *scanner)
{
	size_t bytes = scanner->names.bytes + scanner->leaf_stacks.list.count * sizeof(uint32_t);

	for (const struct table *it = scanner->tables; it < scanner->tables + TABLE_COUNT; it++)
		bytes += it->rows.capacity * it->layout.row_size;
	return bytes;
}

static const char *notice_of_damage(const struct store_reader *reader, const struct scan *scan,
				    const struct entries *plan)
{
	int64_t covered =
		CLAMP(scan->since_ns, reader->since_ns, STORE_MAX_TIME) + reader->clock_ns;
	int64_t until = MIN(CLAMP(scan->until_ns, 0, STORE_MAX_TIME) + reader->clock_ns,
			    reader->catalog->meta[META_GAPS_NS]);

	if (reader->salvaging)
		return "the store was damaged, and older history is missing until profd has recovered it";
	vec_foreach(entry, &plan->list)
		if (entry->start_ns < covered + NS_PER_SEC)
			covered = entry->end_ns;
	return covered < until
		       ? "the store was damaged, so a gap in this window may be history that was lost"
		       : NULL;
}

/* The intervals share twice the rows of the estimate, but any one of them may hold a burst. */
static size_t share_of_estimate(const struct estimate *estimate, size_t intervals)
{
	size_t rows = estimate ? estimate->rows : 0;

	return 1 + MAX(2 * rows / MAX(intervals, 1), rows / 4);
}

int store_scan(struct store_reader *reader, struct scan *scan, struct error *error)
{
	/* A damaged copy is refused, as it can be made again. The store's damage shows as a loss.
	 */
	bool tolerant = !reader->store->read_only || reader->catalog->meta[META_DAMAGED_NS];
	__cleanup(scanner_free) struct scanner scanner = {
		.reader = reader,
		.scan = scan,
		.names = { .catalog = reader->catalog,
			   .dict = scan->dict,
			   .offsets = scan->detail == DETAIL_OFFSETS,
			   .tolerates_damage = tolerant },
	};
	__cleanup(vec_free) struct entries plan = { 0 };
	size_t label_sets = intern_count(&scan->dict->label_sets);
	int r = plan_scan(reader, scan, &plan);

	reader->catalog->codec.spent = 0;
	scanner.thinned_rows = share_of_estimate(scan->summing.estimate, plan.list.count);
	scan->damage = notice_of_damage(reader, scan, &plan);
	for (int kind = 0; kind < TABLE_COUNT; kind++)
		scanner.tables[kind] = table_empty(kind, scan->dict);
	for (size_t i = 0; r == 0 && i < plan.list.count; i++) {
		struct interval interval;
		int verdict;

		r = load_interval(&scanner, &plan.list.items[i], &interval);
		scan->bytes = scanner_bytes(&scanner) + plan.list.count * sizeof(struct entry);
		verdict = r ? 0 : scan->each(scan->data, &interval);
		if (verdict < 0)
			return verdict;
		if (scan->forget_labels)
			intern_truncate(&scan->dict->label_sets, label_sets);
	}
	return r < 0 ? reader_explain(reader, r, "read", error) : 0;
}
