/* Any spool gives intervals whose every stack and frame can be read. */
#include <assert.h>

#include "daemon/store/spool.h"

#define OWNER 0

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static uint32_t check_stack(void *data, uint32_t stack)
{
	const struct dict *dict = data;
	size_t depth;
	const uint32_t *frames = dict_stack(dict, stack, &depth);

	for (size_t i = 0; i < depth; i++)
		assert(frames[i] < dict->frames.count &&
		       dict_frame(dict, frames[i])->object < dict->objects.count);
	return stack;
}

static int check(void *data, struct interval *interval)
{
	interval_replace_stacks(interval, check_stack, interval->dict);
	interval_free(interval);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	spool_parse(data, size, OWNER, check, NULL);
	return 0;
}
