/* Any bytes, taken for code, get rules within the bounds, and each rule can be stepped by. */
#include <assert.h>

#include "daemon/symbols/code/derive.h"
#include "bpf/unwind/step_cfi.h"
#include "lib/hash.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define ADDRESS 0x1000

static __u64 read_memory(void *memory, __u64 address)
{
	return hash_u64(address);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__cleanup(tracer_free) struct tracer tracer = { 0 };
	size_t half = size / 2;

	/* Two stretches with a hole between them. Tables of cases are fuzz_unwind's. */
	if (!half || survey_add(&tracer.survey, (struct elf_bytes){ data, half, ADDRESS }) < 0 ||
	    survey_add(&tracer.survey,
		       (struct elf_bytes){ data + half, size - half, ADDRESS + half + 16 }) < 0 ||
	    derive_rules(&tracer, NULL, &(struct symbol_list){ 0 }) < 0)
		return 0;
	for (size_t i = 0; i < size; i++) {
		const struct unwind_rule *rule = tracer_rule(&tracer, i);

		assert(!rule || (rule->kind & UNWIND_KIND_MASK) < UNWIND_UNSUPPORTED);
		if (rule)
			step_cfi(&(struct unwind_state){ .ip = i }, rule, read_memory, NULL);
	}
	return 0;
}
