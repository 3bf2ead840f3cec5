#include "daemon/symbols/parse/runtime_json.h"

#include "lib/file.h"
#include "lib/json.h"

#define FILE_MAX_BYTES (32 * MIB)

int runtime_json_find(int fd, const char *key, char *value, size_t size)
{
	__autofree char *text = NULL;
	json_auto_t *document = NULL;
	const json_t *found;
	json_t *entry;
	size_t length, i;
	int r = fd_read_all(fd, FILE_MAX_BYTES, &text, &length);

	if (r < 0)
		return r;
	/* Docker writes limits that do not fit jansson's integers. */
	document = json_loadb(text, length, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
	found = json_object_get(document, key);
	json_array_foreach(document, i, entry)
		if (streq(json_text(entry, "id"), key))
			found = json_array_get(json_object_get(entry, "names"), 0);
	if (!json_is_string(found))
		return -ENOENT;
	snprintf(value, size, "%s", json_string_value(found));
	return 0;
}
