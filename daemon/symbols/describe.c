#include "daemon/symbols/describe.h"

/*
 * The store may be anybody's, but
 * the opener uses only a file whose digest is the key's, which takes knowing its contents.
 */
bool describe_file(struct symbols *symbols, const struct dict *dict, const struct object *object,
		   struct helper_request *request)
{
	const char *key = dict_string(dict, object->key);
	struct file_state file;
	uint64_t id = id_of_object(symbols, key, CODE_PREFIX);

	if (id) {
		files_get(symbols->files, id, 0, &file);
		if (file.problem)
			return false;
		request->key = file.key;
	} else if (!file_key_of_object(key, &request->key)) {
		return false;
	}
	snprintf(request->path, sizeof(request->path), "%s", dict_string(dict, object->path));
	if (symbols->files)
		files_find_mapping(symbols->files, &request->key, &request->mapping);
	return true;
}

bool describe_kernel(const struct dict *dict, const struct object *object,
		     struct helper_request *request)
{
	const char *module = skip_prefix(dict_string(dict, object->key), MODULE_PREFIX);

	hex_copy(dict_string(dict, object->build_id), request->key.build_id, BUILD_ID_SIZE);
	if (module)
		snprintf(request->name, sizeof(request->name), "%.*s", (int)strcspn(module, ":"),
			 module);
	return request->key.build_id[0];
}

bool describe_dwarf(struct symbols *symbols, const struct dict *dict, uint32_t object,
		    struct helper_request *request)
{
	const struct object *it = dict_object(dict, object);

	request->operation = it->kind == OBJECT_KERNEL ? HELPER_KERNEL_LINES : HELPER_SOURCE_LINES;
	return it->kind == OBJECT_KERNEL ? describe_kernel(dict, it, request)
					 : describe_file(symbols, dict, it, request);
}
