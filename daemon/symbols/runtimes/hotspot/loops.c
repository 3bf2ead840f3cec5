#include "daemon/symbols/runtimes/hotspot/loops.h"

#include <elf.h>

#include "daemon/symbols/code/instruction.h"

#define REX_B 0x41

static bool is_poll(const struct loop_code *code, size_t at)
{
	const uint8_t *bytes = code->bytes + at;
	uint32_t word;

	if (at + sizeof(word) > code->size)
		return false;
	memcpy(&word, bytes, sizeof(word));
	if (code->machine == EM_AARCH64)
		return (word & 0xfffffc1f) == 0xb940001f; /* ldr wzr, [xN] */
	bytes += bytes[0] == REX_B;
	return bytes[0] == 0x85 && !(bytes[1] & 0x38) && bytes[1] < 0xc0; /* test %eax, MEMORY */
}

/* False where a path ends. Up to `before`, a poll or a call stands for an earlier record. */
static bool step(const struct loop_code *code, size_t at, struct machine_instruction *ret)
{
	return instruction_decode(NULL, code->machine, code->bytes + at, code->size - at, at,
				  ret) &&
	       (at > code->before || (ret->flow != FLOW_CALL && !is_poll(code, at)));
}

/* Whether some path leads from one offset to another, and stays below `end`. */
static bool leads_to(const struct loop_code *code, size_t from, size_t to, size_t end)
{
	bool seen[2 * LOOP_REACH] = { 0 };
	uint16_t pending[2 * LOOP_REACH];
	size_t count = 0;

	for (size_t at = from; at != to;) {
		struct machine_instruction it;

		if (at < MIN(end, code->size) && !seen[at] && step(code, at, &it)) {
			seen[at] = true;
			if ((it.flow == FLOW_JUMP || it.flow == FLOW_BRANCH) &&
			    it.target < code->size)
				pending[count++] = (uint16_t)it.target;
			if (it.flow == FLOW_NEXT || it.flow == FLOW_CALL ||
			    it.flow == FLOW_BRANCH) {
				at += it.size;
				continue;
			}
		}
		if (!count)
			return false;
		at = pending[--count];
	}
	return true;
}

bool loop_has_record_before(const struct loop_code *code, size_t at)
{
	return is_poll(code, code->before) && leads_to(code, at, code->before, code->next);
}

bool loop_has_next_record(const struct loop_code *code, size_t at)
{
	return leads_to(code, at, code->next, code->size) &&
	       leads_to(code, code->next, at, code->size);
}
