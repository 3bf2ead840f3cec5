#include "daemon/store/format.h"

#include "lib/hash.h"

#define MAX_DESCRIPTION_BYTES (256 * KIB)

EMBED(format_1_text, "daemon/store/format-1.txt");

static const char *const type_names[FIELD_TYPE_COUNT] = {
	[FIELD_LABELS] = "labels", [FIELD_STACK] = "stack",	[FIELD_STRING] = "string",
	[FIELD_NUMBER] = "number", [FIELD_SIGNED] = "signed",	[FIELD_TIME] = "time",
	[FIELD_WEIGHT] = "weight", [FIELD_PRESENT] = "present",
};

static const char *const merge_names[] = {
	[MERGE_KEY] = "key", [MERGE_KEEP] = "keep", [MERGE_SUM] = "sum",
	[MERGE_MAX] = "max", [MERGE_OR] = "or",	    [MERGE_LAST] = "last",
};

struct word {
	char text[96];
};

/* "value_ns:weight:sum". Two fields are the same only if all of this is. */
static struct word describe_field(enum table_kind kind, const struct field *field)
{
	enum unit unit = (int)kind < SIGNAL_COUNT ? signals[kind].unit : UNIT_NANOSECONDS;
	struct word word;

	snprintf(word.text, sizeof(word.text), "%s%s:%s:%s", field->name,
		 has_suffix(field->name, "_") ? unit_names[unit].suffix : "",
		 type_names[field->type], merge_names[field->merge]);
	return word;
}

static void put_word(struct bytes *out, char separator, const char *word)
{
	bytes_put_raw(out, &separator, 1);
	bytes_put_raw(out, word, strlen(word));
}

char *store_format_describe(void)
{
	__cleanup(bytes_free) struct bytes out = { 0 };

	bytes_put_raw(&out, "labels", strlen("labels"));
	for (int label = 0; label < LABEL_COUNT; label++)
		put_word(&out, ' ', label_name(label));
	for (int kind = 0; kind < TABLE_COUNT; kind++) {
		struct layout layout = layout_of(kind);

		put_word(&out, '\n', layout.name);
		for (size_t i = 0; i < layout.field_count; i++)
			put_word(&out, ' ', describe_field(kind, &layout.fields[i]).text);
	}
	bytes_put_raw(&out, "\n", sizeof("\n"));
	return out.failed ? NULL : (char *)TAKE(out.data.items);
}

int64_t store_format_id(const char *description, size_t length)
{
	return (int32_t)hash_bytes(description, length) | 1;
}

static int parse_labels(struct store_format *format, char *line)
{
	if (!line || !streq(strsep(&line, " "), "labels"))
		return -EBADMSG;
	for (const char *name; (name = strsep(&line, " "));) {
		int label = MAX(label_from_name(name), -1);

		if (label >= 0)
			format->labels_lacked &= ~LABEL_BIT(label);
		format->has_unknown |= label < 0 && !streq(name, "-");
		if (vec_push(&format->labels, label) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* `own` has the description of each field of the layout. */
static struct stored_column parse_column(const struct layout *layout, const struct word *own,
					 const char *word)
{
	/* A type that this build does not know has one varint in each row, as a number has. */
	struct stored_column column = { .type = FIELD_NUMBER };
	const char *type_name = strchr(word, ':');

	for (size_t i = 0; i < layout->field_count; i++)
		if (streq(word, own[i].text))
			return (struct stored_column){ layout->fields[i].type, &layout->fields[i] };
	for (int type = 0; type_name && type < FIELD_TYPE_COUNT; type++) {
		const char *rest = skip_prefix(type_name + 1, type_names[type]);

		if (rest && *rest == ':')
			column.type = type;
	}
	return column;
}

/* Labels and stacks shape a whole blob, so it can be read only if they are where they belong. */
static bool is_readable(const struct stored_table *table, const struct layout *layout)
{
	for (size_t i = 0; i < table->columns.count; i++) {
		const struct stored_column *column = &table->columns.items[i];
		const struct field *own = i < 2 ? &layout->fields[i] : NULL;

		if ((column->type <= FIELD_STACK || (own && own->type <= FIELD_STACK)) &&
		    (!own || column->field != own))
			return false;
	}
	return table->columns.count >= 2;
}

static int parse_table(struct store_format *format, struct stored_table *table,
		       enum table_kind kind, char *line)
{
	struct layout layout = layout_of(kind);
	__autofree struct word *own = calloc(layout.field_count, sizeof(*own));
	const struct field *previous = NULL;

	if (!own)
		return -ENOMEM;
	for (size_t i = 0; i < layout.field_count; i++)
		own[i] = describe_field(kind, &layout.fields[i]);
	for (const char *word; (word = strsep(&line, " "));) {
		struct stored_column column = parse_column(&layout, own, word);

		/* A weight means nothing without the count before it. */
		if (column.field && column.type == FIELD_WEIGHT && previous != column.field - 1)
			column.field = NULL;
		previous = column.field;
		format->has_unknown |= !column.field;
		if (vec_push(&table->columns, column) < 0)
			return -ENOMEM;
	}
	if (is_readable(table, &layout) && format->positions[kind] < 0) {
		table->kind = (int)kind;
		format->positions[kind] = (int)(table - format->tables.items);
		format->tables_lacked &= ~TABLE_BIT(kind);
	}
	return 0;
}

int store_format_parse(int64_t id, const char *description, struct store_format **ret)
{
	__cleanup(store_format_freep) struct store_format *format = calloc(1, sizeof(*format));
	__autofree char *copy = strndup(id == FORMAT_VERSION_1 ? format_1_text : description,
					MAX_DESCRIPTION_BYTES);
	char *rest = copy;
	int r;

	if (!format || !copy)
		return -ENOMEM;
	format->id = id;
	format->labels_lacked = ALL_LABELS;
	format->tables_lacked = ALL_TABLES;
	memset(format->positions, -1, sizeof(format->positions));
	r = parse_labels(format, strsep(&rest, "\n"));
	for (char *line; r == 0 && (line = strsep(&rest, "\n")) && *line;) {
		const char *name = strsep(&line, " ");
		struct stored_table *table;

		if (vec_push(&format->tables, (struct stored_table){ .kind = -1 }) < 0)
			return -ENOMEM;
		table = &format->tables.items[format->tables.count - 1];
		for (int kind = 0; kind < TABLE_COUNT; kind++)
			if (streq(name, layout_of(kind).name))
				r = parse_table(format, table, kind, line);
		format->has_unknown |= table->kind < 0 && !streq(name, "-");
	}
	if (r == 0 && !format->tables.count)
		r = -EBADMSG;
	if (r == 0)
		*ret = TAKE(format);
	return r;
}

int store_format_own(struct store_format **ret)
{
	__autofree char *description = store_format_describe();

	if (!description)
		return -ENOMEM;
	return store_format_parse(store_format_id(description, strlen(description)), description,
				  ret);
}

void store_format_free(struct store_format *format)
{
	vec_foreach(table, &format->tables)
		vec_free(&table->columns);
	vec_free(&format->tables);
	vec_free(&format->labels);
	free(format);
}

void store_format_labels(const struct store_format *format, struct bitset set, label_mask *masks,
			 size_t count)
{
	size_t width = format->labels.count;

	for (int at = 0; (at = bitset_next(set, at)) >= 0 && (size_t)at < count * width; at++)
		if (format->labels.items[at % width] >= 0)
			masks[at / width] |= LABEL_BIT(format->labels.items[at % width]);
}

void store_format_tables(const struct store_format *format, struct bitset set, table_mask *masks,
			 size_t count)
{
	size_t width = format->tables.count;

	for (int at = 0; (at = bitset_next(set, at)) >= 0 && (size_t)at < count * width; at++)
		if (format->tables.items[at % width].kind >= 0)
			masks[at / width] |= TABLE_BIT(format->tables.items[at % width].kind);
}
