/* The layouts. Fields are stored by position: add new ones at the end, and old rows read 0. */
#include "daemon/store/table.h"

#include "daemon/store/store.h"
#include "include/bpf/buckets.h"
#include "lib/row_index.h"

_Static_assert(PART_TIMINGS == 1U << TABLE_TIMINGS && PART_ACCOUNTS == 1U << TABLE_ACCOUNTS,
	       "a table's number is its bit in scan.parts");
_Static_assert(LABEL_COUNT <= 32, "a set of labels is a mask of 32 bits");
_Static_assert(7 + MACHINE_FIELD_COUNT <= LAYOUT_MAX_FIELDS &&
		       2 + ACCOUNT_FIELD_COUNT <= LAYOUT_MAX_FIELDS,
	       "every layout fits");

/* Leaves room for kinds of counter that are added without a new version of the store. */
#define COUNTER_KIND_BOUND 64

static void add(struct layout *layout, struct field field)
{
	if (field.type == FIELD_STACK)
		layout->stack_field = (int)layout->field_count;
	layout->labelled |= field.type == FIELD_LABELS;
	layout->fields[layout->field_count++] = field;
}

#define ADD_BELOW(row, member, type, merge, bound)                                                 \
	add(layout, (struct field){ FIELD_##type, merge, offsetof(struct row, member),             \
				    sizeof(((struct row *)0)->member), bound })
#define ADD(row, member, type, merge) ADD_BELOW(row, member, type, merge, 0)

static void describe_samples(struct layout *layout)
{
	layout->row_size = sizeof(struct sample);
	layout->key_size = offsetof(struct sample, count);
	ADD(sample, labels, LABELS, MERGE_KEEP);
	ADD(sample, stack, STACK, MERGE_KEEP);
	ADD(sample, count, NUMBER, MERGE_SUM);
	ADD(sample, value, WEIGHT, MERGE_SUM);
	ADD(sample, max, NUMBER, MERGE_MAX);
}

static void describe_timings(struct layout *layout)
{
	layout->row_size = sizeof(struct timing);
	layout->key_size = offsetof(struct timing, count);
	ADD(timing, labels, LABELS, MERGE_KEEP);
	ADD_BELOW(timing, bucket, NUMBER, MERGE_KEEP, BUCKET_COUNT);
	ADD(timing, count, NUMBER, MERGE_SUM);
	ADD(timing, sum_ns, NUMBER, MERGE_SUM);
	ADD(timing, max_ns, NUMBER, MERGE_MAX);
	ADD(timing, split_ns, NUMBER, MERGE_SUM);
	ADD(timing, on_cpu_ns, NUMBER, MERGE_SUM);
	ADD(timing, run_queue_ns, NUMBER, MERGE_SUM);
}

static void describe_calls(struct layout *layout)
{
	layout->row_size = sizeof(struct call);
	ADD(call, labels, LABELS, MERGE_KEEP);
	ADD(call, stack, STACK, MERGE_KEEP);
	ADD(call, detail, STRING, MERGE_KEEP);
	ADD(call, tid, NUMBER, MERGE_KEEP);
	ADD(call, start_ns, TIME, MERGE_KEEP);
	ADD(call, duration_ns, NUMBER, MERGE_KEEP);
	ADD(call, on_cpu_ns, NUMBER, MERGE_KEEP);
	ADD(call, run_queue_ns, NUMBER, MERGE_KEEP);
	ADD(call, result, SIGNED, MERGE_KEEP);
	ADD(call, in_flight, NUMBER, MERGE_KEEP);
	ADD(call, split, NUMBER, MERGE_KEEP);
	ADD(call, has_result, NUMBER, MERGE_KEEP);
}

static void describe_accounts(struct layout *layout)
{
	layout->row_size = sizeof(struct account);
	layout->key_size = offsetof(struct account, present);
	ADD(account, labels, LABELS, MERGE_KEEP);
	ADD(account, present, NUMBER, MERGE_OR);
	for (size_t i = 0; i < ACCOUNT_FIELD_COUNT; i++)
		ADD(account, value[i], NUMBER, ACCOUNT_LEVELS >> i & 1 ? MERGE_MAX : MERGE_SUM);
}

static void describe_machine(struct layout *layout)
{
	layout->row_size = sizeof(struct machine);
	layout->key_size = offsetof(struct machine, cpus);
	ADD(machine, host, STRING, MERGE_KEEP);
	ADD(machine, kernel, STRING, MERGE_KEEP);
	ADD(machine, boot_id, STRING, MERGE_KEEP);
	ADD(machine, event, STRING, MERGE_KEEP);
	ADD(machine, scope, STRING, MERGE_KEEP);
	ADD(machine, frequency, NUMBER, MERGE_KEEP);
	ADD(machine, cpus, NUMBER, MERGE_MAX);
	for (size_t i = 0; i < MACHINE_FIELD_COUNT; i++)
		ADD(machine, value[i], NUMBER, MERGE_SUM);
}

static void describe_counters(struct layout *layout)
{
	layout->row_size = sizeof(struct counter);
	layout->key_size = offsetof(struct counter, name) + sizeof(uint32_t);
	ADD_BELOW(counter, kind, NUMBER, MERGE_KEEP, COUNTER_KIND_BOUND);
	ADD(counter, topic, STRING, MERGE_KEEP);
	ADD(counter, name, STRING, MERGE_KEEP);
	ADD(counter, value, NUMBER, MERGE_SUM);
}

bool table_init(struct table *table, enum table_kind kind, struct dict *dict)
{
	*table = (struct table){ .kind = kind, .dict = dict, .layout.stack_field = -1 };
	if (table_has_samples(kind))
		describe_samples(&table->layout);
	else if (kind == TABLE_TIMINGS || kind == TABLE_LOCK_TIMINGS)
		describe_timings(&table->layout);
	else if (kind == TABLE_CALLS)
		describe_calls(&table->layout);
	else if (kind == TABLE_ACCOUNTS)
		describe_accounts(&table->layout);
	else if (kind == TABLE_MACHINE)
		describe_machine(&table->layout);
	else if (kind == TABLE_COUNTERS)
		describe_counters(&table->layout);
	return table->layout.row_size;
}

void table_release(struct table *table)
{
	vec_free(&table->rows);
}

static void *vec_of(struct interval *interval, enum table_kind kind)
{
	switch (kind) {
	case TABLE_TIMINGS:
		return &interval->timings;
	case TABLE_LOCK_TIMINGS:
		return &interval->lock_timings;
	case TABLE_CALLS:
		return &interval->calls;
	case TABLE_EVENTS:
		return &interval->events;
	case TABLE_ACCOUNTS:
		return &interval->accounts;
	case TABLE_COUNTERS:
		return &interval->counters;
	default:
		return &interval->samples[kind];
	}
}

void table_borrow(struct table *table, struct interval *interval)
{
	table->start_ns = interval->start_ns;
	if (table->kind == TABLE_MACHINE) {
		table->rows.items = &interval->machine;
		table->rows.count = 1;
	} else {
		memcpy(&table->rows, vec_of(interval, table->kind), sizeof(table->rows));
	}
}

void table_lend(const struct table *table, struct interval *interval)
{
	if (table->kind != TABLE_MACHINE)
		memcpy(vec_of(interval, table->kind), &table->rows, sizeof(table->rows));
	else if (table->rows.count)
		interval->machine = *(const struct machine *)table->rows.items;
}

int table_grow(struct table *table, size_t extra)
{
	size_t wanted = table->rows.count + extra;

	if (!extra)
		return 0;
	if (wanted > table->rows.capacity &&
	    vec_grow(&table->rows.items, &table->rows.capacity, wanted, table->layout.row_size) < 0)
		return -ENOMEM;
	memset(table_row(table, table->rows.count), 0, extra * table->layout.row_size);
	table->rows.count = wanted;
	return 0;
}

static void merge_row(const struct layout *layout, void *into, const void *from)
{
	for (size_t i = 0; i < layout->field_count; i++) {
		const struct field *field = &layout->fields[i];
		uint64_t a = field_get(field, into), b = field_get(field, from);

		if (field->merge == MERGE_SUM)
			field_set(field, into, a + b);
		else if (field->merge == MERGE_MAX)
			field_set(field, into, MAX(a, b));
		else if (field->merge == MERGE_OR)
			field_set(field, into, a | b);
	}
}

int table_merge_rows(struct table *table)
{
	const struct layout *layout = &table->layout;
	const struct row_array rows = { table->rows.items, layout->row_size, layout->key_size };
	__cleanup(row_index_free) struct row_index index = { 0 };
	uint32_t kept = 0;

	if (!layout->key_size)
		return 0;
	if (row_index_reserve(&index, rows, 0, table->rows.count) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < table->rows.count; i++) {
		const void *row = table_row(table, i);
		uint32_t *slot = row_index_slot(&index, rows, row);

		if (*slot) {
			merge_row(layout, table_row(table, *slot - 1), row);
		} else {
			memmove(table_row(table, kept), row, layout->row_size);
			*slot = ++kept;
		}
	}
	table->rows.count = kept;
	return 0;
}
