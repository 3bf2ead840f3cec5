/* Any symbol gives a name that fits. */
#include <assert.h>

#include "daemon/symbols/parse/demangle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__autofree char *raw = strndup((const char *)data, size);
	char name[SYMBOL_NAME_MAX];

	if (!raw)
		return 0;
	symbol_display_name(raw, name);
	assert(strnlen(name, sizeof(name)) < sizeof(name));
	return 0;
}
