#include "daemon/store/thin.h"

#include "lib/hash.h"

/* Of one set of labels. */
struct light_rows {
	struct sample *kept; /* The last one. It takes on those that follow it. */
	uint64_t until_next; /* The value that goes by before another is kept. */
};

enum thinning thin_choose(const struct table_decoder *decoder)
{
	const struct summing *summing = &decoder->unpacker->summing;

	if (decoder->unpacker->detail == DETAIL_LEAF || !table_has_samples(decoder->table->kind))
		return THIN_NONE;
	if (summing->wanted)
		return THIN_UNWANTED;
	if (summing->estimate && decoder->count > summing->estimate->rows)
		return THIN_LIGHT;
	return THIN_NONE;
}

static int empty_light_rows(struct table_decoder *decoder)
{
	__autofree struct light_rows *by_labels =
		calloc(intern_count(&decoder->table->dict->label_sets), sizeof(*by_labels));
	struct sample *rows = decoder_row(decoder, 0);
	uint64_t weight = 0;

	if (!by_labels)
		return -ENOMEM;
	for (size_t i = 0; i < decoder->count; i++)
		weight += rows[i].value;
	weight /= decoder->unpacker->thinned_rows;
	for (size_t i = 0; i < decoder->count; i++) {
		struct light_rows *light = &by_labels[rows[i].labels];
		struct sample *row = &rows[i];

		if (row->value >= weight)
			continue;
		/* A row is kept with a chance in proportion to its value. Even gaps could fall in
		 * step with a pattern in the rows. */
		if (row->value >= light->until_next) {
			light->kept = row;
			light->until_next += weight / 2 + hash_u64(i) % weight;
			light->until_next -= MIN(row->value, light->until_next);
			continue;
		}
		light->until_next -= row->value;
		light->kept->count += row->count;
		light->kept->value += row->value;
		light->kept->max = MAX(light->kept->max, row->max);
		row->count = row->value = 0;
		decoder->unpacker->summing.estimate->thinned = true;
	}
	return 0;
}

int thin_rows(struct table_decoder *decoder)
{
	struct sample *rows = decoder_row(decoder, 0);

	if (decoder->thinning == THIN_LIGHT)
		return empty_light_rows(decoder);
	for (size_t i = 0; i < decoder->count; i++)
		if (rows[i].labels == LABELS_UNWANTED)
			rows[i].count = rows[i].value = 0;
	return 0;
}

void thin_remove_empty(struct table_decoder *decoder)
{
	struct sample *rows = decoder_row(decoder, 0);
	size_t kept = 0;

	for (size_t i = 0; i < decoder->count; i++)
		if (!thin_is_empty(&rows[i]))
			rows[kept++] = rows[i];
	decoder->table->rows.count = decoder->first + kept;
}
