/* Reads the intervals of a window, and hands them to a query one by one. */
#include "daemon/store/internal.h"

struct scanner {
	struct store_reader *reader;
	struct scan *scan;
	struct zipper zipper;
	struct name_reader names;
	struct ids leaf_stacks;
	struct table tables[TABLE_KIND_COUNT]; /* Their rows serve every interval in turn. */
};

static void scanner_free(struct scanner *scanner)
{
	for (int kind = 0; kind < TABLE_KIND_COUNT; kind++)
		table_release(&scanner->tables[kind]);
	name_reader_free(&scanner->names);
	vec_free(&scanner->leaf_stacks.list);
	zipper_free(&scanner->zipper);
}

static int load_slot(struct scanner *scanner, const struct entry *entry, int slot)
{
	struct unpacker unpacker = { &scanner->zipper, scanner->scan->detail, name_reader_frame,
				     &scanner->names, &scanner->leaf_stacks };
	struct table *table = &scanner->tables[slot % TWIN];

	if (table->kind == TABLE_CALLS && unpacker.detail == DETAIL_LEAF)
		unpacker.detail = DETAIL_FUNCTIONS;
	table->rows.count = 0;
	table->wear = (struct wear){ 0 };
	table->start_ns = entry->start_ns - scanner->reader->clock_ns;
	return catalog_load_table(scanner->reader->db, &unpacker, entry, slot, table);
}

static int load_table(struct scanner *scanner, const struct entry *entry, int kind)
{
	const struct table *table = &scanner->tables[kind];
	struct scan *scan = scanner->scan;
	int r = load_slot(scanner, entry, kind);
	uint32_t missed = table->wear.labels_gone & scan->labels;

	if (r == 0 && missed && entry->tables >> (kind + TWIN) & 1) {
		r = load_slot(scanner, entry, kind + TWIN);
		if (r == 0 && !(missed & ~table->wear.labels_gone))
			r = load_slot(scanner, entry, kind);
	}
	if (r < 0)
		return r;
	scan->labels_gone |= table->wear.labels_gone;
	scan->leaves_folded |= table->wear.leaves_folded;
	scan->stacks_folded |= table->wear.stacks_folded && scan->detail != DETAIL_LEAF;
	scan->offsets_gone |= entry->level > 0 && table->rows.count && table_has_samples(kind);
	return 0;
}

static int load_interval(struct scanner *scanner, const struct entry *entry, struct interval *ret)
{
	uint32_t wanted = scanner->scan->parts | 1U << TABLE_MACHINE | 1U << TABLE_COUNTERS;
	struct table *counters = &scanner->tables[TABLE_COUNTERS];
	uint64_t damaged = 0;

	*ret = (struct interval){
		.dict = scanner->scan->dict,
		.start_ns = entry->start_ns - scanner->reader->clock_ns,
		.end_ns = entry->end_ns - scanner->reader->clock_ns,
		.duration_ns = entry->duration_ns,
	};
	for (int kind = 0; kind < TABLE_KIND_COUNT; kind++) {
		int r;

		if (!(wanted >> kind & 1) || !scanner->tables[kind].layout.row_size)
			continue;
		r = load_table(scanner, entry, kind);
		/* One bad blob need not cost a running daemon its history, but it must show. */
		if (r == -EBADMSG && !scanner->reader->store->read_only)
			damaged++;
		else if (r < 0)
			return r;
		table_lend(&scanner->tables[kind], ret);
	}
	interval_count(ret, COUNTER_LOSS, "daemon", LOSS_DAMAGED, damaged);
	table_borrow(counters, ret);
	return ret->dict->failed ? -ENOMEM : 0;
}

static size_t scanner_bytes(const struct scanner *scanner)
{
	size_t bytes = scanner->names.bytes + scanner->leaf_stacks.list.count * sizeof(uint32_t);

	for (const struct table *it = scanner->tables; it < scanner->tables + TABLE_KIND_COUNT;
	     it++)
		bytes += it->rows.capacity * it->layout.row_size;
	return bytes;
}

int store_scan(struct store_reader *reader, struct scan *scan, struct error *error)
{
	__cleanup(scanner_free) struct scanner scanner = {
		.reader = reader,
		.scan = scan,
		.zipper.allowance = reader->allowance,
		.names = { .db = reader->db,
			   .zipper = &scanner.zipper,
			   .dict = scan->dict,
			   .offsets = scan->detail == DETAIL_OFFSETS },
	};
	__cleanup(vec_free) struct entries plan = { 0 };
	int r = plan_scan(reader, scan, &plan);

	for (int kind = 0; kind < TABLE_KIND_COUNT; kind++)
		table_init(&scanner.tables[kind], kind, scan->dict);
	for (size_t i = 0; r == 0 && i < plan.list.count; i++) {
		struct interval interval;
		int verdict;

		r = load_interval(&scanner, &plan.list.items[i], &interval);
		scan->bytes = scanner_bytes(&scanner) + plan.list.count * sizeof(struct entry);
		verdict = r ? 0 : scan->each(scan->data, &interval);
		if (verdict < 0)
			return verdict;
	}
	return r < 0 ? reader_explain(reader, r, "read", error) : 0;
}
