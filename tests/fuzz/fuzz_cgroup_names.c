/* Any bytes, as a runtime's JSON and as a cgroup's path, give strings that end within bounds. */
#include <assert.h>
#include <sys/mman.h>

#include "daemon/collect/cgroups/paths.h"
#include "daemon/symbols/parse/runtime_json.h"
#include "lib/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__autofree char *text = calloc(1, size + 1);
	__autoclose int fd = memfd_create("json", 0);
	char name[16];
	struct container_ref ref;
	const char *unit;
	size_t length = 0;

	if (!text || fd_write_all(fd, data, size) < 0)
		return 0;
	memcpy(text, data, size);
	if (runtime_json_find(fd, "Name", name, sizeof(name)) == 0)
		assert(strlen(name) < sizeof(name));
	unit = cgroup_path_unit(text, &length);
	assert(!unit || (unit >= text && length && unit + length <= text + size));
	if (cgroup_path_container(text, &ref) && ref.runtime != RUNTIME_NAMED)
		assert(!strchr(ref.id, '/') && !strchr(ref.id, '.') && !strchr(ref.pod, '/'));
	assert(strlen(ref.id) <= CONTAINER_ID_LENGTH && strlen(ref.pod) <= POD_UID_LENGTH);
	return 0;
}
