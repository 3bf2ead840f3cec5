#include "daemon/query/query.h"

#include <stdarg.h>

#include "daemon/model/command_line.h"

int query_derive(const struct query *from, struct query *ret)
{
	*ret = *from;
	ret->seen = (struct query_seen){ 0 };
	ret->cache = (struct query_cache){ 0 };
	ret->pool = pool_new(from->limits);
	return ret->pool ? 0 : -ENOMEM;
}

void query_done(struct query *query)
{
	pool_free(TAKE(query->pool));
}

int query_check(struct query *query, struct error *error)
{
	const struct scan *scan = query->cache.scan;
	struct error unread;
	int r;

	error = error ?: &unread;
	query->limits->measured = dict_bytes(query->dict) + (scan ? scan->bytes : 0);
	r = limits_check(query->limits, error);
	if (r == 0 && query->dict->failed)
		return error_set(error, -ENOMEM, "profd ran out of memory; try a shorter window");
	return r;
}

void query_notice(struct query *query, const char *format, ...)
{
	va_list arguments;
	char text[1024];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (!table_find(query->pool, &query->seen.notices, dict_add_string(query->dict, text)))
		query->dict->failed = true;
}

uint32_t query_comm(const struct query *query, uint32_t labels)
{
	const uint32_t *label = dict_labels(query->dict, labels)->value;
	bool by_command = query->name_scripts && label[LABEL_COMMAND] &&
			  program_is_runtime(dict_string(query->dict, label[LABEL_COMM]));

	return label[by_command ? LABEL_COMMAND : LABEL_COMM];
}

void query_note_container(struct query *query, uint32_t labels)
{
	const uint32_t *label = dict_labels(query->dict, labels)->value;

	if (!label[LABEL_PID] || !label[LABEL_CONTAINER])
		return;
	for (int by_comm = 0; by_comm <= 1; by_comm++) {
		struct tally_key key = { label[LABEL_PID],
					 by_comm ? query_comm(query, labels) : 0 };
		struct tally *known = table_find(query->pool, &query->seen.containers.list, key);

		if (known)
			known->value = label[LABEL_CONTAINER];
	}
}

static uint32_t mask_labels(struct query *query, uint32_t labels, label_mask mask)
{
	struct dict *dict = query->dict;
	struct labels kept = *dict_labels(dict, labels);

	if (mask & LABEL_BIT(LABEL_PID))
		query_note_container(query, labels);
	if (!(mask & LABEL_BIT(LABEL_COMMAND)))
		kept.value[LABEL_COMM] = query_comm(query, labels);
	for (int label = 0; label < LABEL_COUNT; label++)
		if (!(mask & LABEL_BIT(label)))
			kept.value[label] = 0;
	return dict_add_labels(dict, &kept);
}

uint32_t query_keep_labels(struct query *query, uint32_t labels, label_mask mask)
{
	struct query_cache *cache = &query->cache;
	uint32_t *kept;

	if (!mask)
		return 0;
	/* Only a scan's first mask is cached, so two that take turns do not keep clearing it. */
	cache->kept_mask = cache->kept_mask ?: mask;
	kept = mask == cache->kept_mask ? array_at(query->pool, &cache->kept_labels, labels) : NULL;
	if (!kept)
		return mask_labels(query, labels, mask);
	if (!*kept)
		*kept = mask_labels(query, labels, mask) + 1;
	return *kept - 1;
}
