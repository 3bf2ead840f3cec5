#include "daemon/symbols/runtimes/hotspot/frames.h"

#include "daemon/symbols/runtimes/hotspot/loops.h"
#include "daemon/symbols/runtimes/hotspot/methods.h"

#define SCOPES_MAX 64
/* A scope starts with three numbers of at most five bytes. */
#define SCOPE_START_SIZE 15
#define STUB_NAME_SIZE 96

/* Where an nmethod keeps the records that lead from an address to the methods that run there. */
struct debug_info {
	uint64_t code, code_end, pcs, pcs_end, scopes, metadata;
};

/* The methods that run at one address, outermost first. They fill the end of the list. */
struct scopes {
	size_t first;
	struct scope {
		uint64_t method;
		int32_t index; /* Of its bytecode. */
	} list[SCOPES_MAX];
};

static bool name_interpreted(struct target *target, const struct jvm *jvm, uint64_t method,
			     uint64_t word, struct reader_answer *answer)
{
	const uint64_t *at = jvm->at;
	uint64_t pool = target_word(target, method + at[CONST_METHOD_POOL]);
	uint64_t class = target_word(target, pool + at[POOL_CLASS]);
	uint64_t symbol = target_word(target, target_word(target, class + at[CLASS_NAME]));
	uint64_t sizes = target_word(target, method + at[CONST_METHOD_CODE_SIZE]);

	return hotspot_check(jvm->major, pool, sizes, symbol) == (word & ~HOTSPOT_POSITION_MASK) &&
	       method_add_frame(target, jvm, method, (int32_t)(word & HOTSPOT_POSITION_MASK),
				answer);
}

static struct debug_info read_debug_info(struct target *target, const struct jvm *jvm,
					 uint64_t nmethod)
{
#define FIELD(type, name) TARGET_GET(type, target, nmethod + jvm->at[name])
	uint64_t data = jvm->major >= 23 ? FIELD(uint64_t, NMETHOD_IMMUTABLE_DATA) : nmethod;
	struct debug_info info = { .code_end = nmethod + FIELD(uint32_t, BLOB_CODE_END),
				   .pcs = data + FIELD(uint32_t, NMETHOD_PCS),
				   .pcs_end = data + FIELD(uint32_t, NMETHOD_PCS_END) };

	if (HOTSPOT_HAS_ADDRESSES(jvm->major)) {
		info.code = FIELD(uint64_t, BLOB_CODE);
		info.scopes = FIELD(uint64_t, NMETHOD_SCOPES);
	} else {
		info.code = nmethod + FIELD(uint32_t, BLOB_CODE);
		info.scopes = data + FIELD(uint32_t, NMETHOD_SCOPES);
	}
	if (jvm->major >= 25)
		info.metadata =
			FIELD(uint64_t, BLOB_MUTABLE_DATA) + FIELD(uint32_t, NMETHOD_METADATA);
	else if (jvm->major >= 23)
		info.metadata = info.code_end + FIELD(uint16_t, NMETHOD_METADATA);
	else
		info.metadata = nmethod + FIELD(uint32_t, NMETHOD_METADATA);
	return info;
#undef FIELD
}

static int64_t offset_of(struct target *target, const struct jvm *jvm, uint64_t record)
{
	return TARGET_GET(int32_t, target, record + jvm->at[PC_OFFSET]);
}

/* A record describes the code that ends at its offset. Returns the first that reaches this one. */
static uint64_t find_record(struct target *target, const struct jvm *jvm,
			    const struct debug_info *info, int64_t offset)
{
	const uint64_t size = MAX(jvm->at[PC_SIZE], 1);
	uint64_t low = 0, high = (info->pcs_end - info->pcs) / size;

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;

		if (offset_of(target, jvm, info->pcs + middle * size) < offset)
			low = middle + 1;
		else
			high = middle;
	}
	return info->pcs + low * size;
}

/* Each scope has the offset of its caller's, the number of its method and its bytecode index. */
static void read_scopes(struct target *target, const struct jvm *jvm, const struct debug_info *info,
			uint64_t record, struct scopes *ret)
{
	uint32_t offset = record >= info->pcs && record < info->pcs_end
				  ? TARGET_GET(uint32_t, target, record + jvm->at[PC_SCOPE])
				  : 0;

	for (ret->first = SCOPES_MAX; offset && ret->first;) {
		uint8_t bytes[SCOPE_START_SIZE];
		struct number_stream stream = { bytes, bytes + sizeof(bytes), jvm->major };
		struct scope *scope = &ret->list[--ret->first];
		uint64_t number;

		target_read(target, info->scopes + offset, bytes, sizeof(bytes));
		offset = number_stream_next(&stream);
		number = number_stream_next(&stream);
		scope->method =
			target_word(target, info->metadata + (number - 1) * sizeof(uint64_t));
		scope->index = (int32_t)(number_stream_next(&stream) - 1);
	}
	target->failed |= offset != 0;
}

/* How many of the outermost methods are the same calls in both. */
static size_t shared_depth(const struct scopes *one, const struct scopes *other)
{
	size_t depth = 0;

	while (MAX(one->first, other->first) + depth < SCOPES_MAX) {
		const struct scope *a = &one->list[one->first + depth];
		const struct scope *b = &other->list[other->first + depth];

		depth += a->method == b->method;
		if (a->method != b->method || a->index != b->index)
			break;
	}
	return depth;
}

/*
 * An instruction counts for the next record, unless it is in a loop whose poll is the one before.
 * If it is in a loop with each, the inner loop is the one that is inlined more deeply.
 */
static uint64_t record_of_instruction(struct target *target, const struct jvm *jvm,
				      const struct debug_info *info, int64_t offset)
{
	uint64_t next = find_record(target, jvm, info, offset + 1);
	uint64_t before = next - jvm->at[PC_SIZE], after = next + jvm->at[PC_SIZE];
	uint8_t bytes[2 * LOOP_REACH];
	struct scopes of_before, of_next;
	struct loop_code code;
	int64_t poll, start, end;

	if (next <= info->pcs || next >= info->pcs_end)
		return next;
	poll = offset_of(target, jvm, before);
	start = MAX(poll - LOOP_REACH, 0);
	end = MIN(poll + LOOP_REACH, offset_of(target, jvm, after < info->pcs_end ? after : next));
	end = MIN(end, (int64_t)(info->code_end - info->code));
	if (poll <= 0 || poll > offset || offset >= end)
		return next;
	code = (struct loop_code){ ARCH_ELF_MACHINE, bytes, (size_t)(end - start),
				   .before = (size_t)(poll - start),
				   .next = (size_t)(offset_of(target, jvm, next) - start) };
	if (!target_read(target, info->code + (uint64_t)start, bytes, code.size) ||
	    !loop_has_record_before(&code, (size_t)(offset - start)))
		return next;
	if (!loop_has_next_record(&code, (size_t)(offset - start)))
		return before;
	read_scopes(target, jvm, info, before, &of_before);
	read_scopes(target, jvm, info, next, &of_next);
	return of_next.first < of_before.first ? next : before;
}

/*
 * Sets the methods that run at an offset in the code, and returns how many of the outermost to
 * show. A call that cannot stop at a safepoint has no record, and gets what its neighbours share.
 */
static size_t find_scopes(struct target *target, const struct jvm *jvm,
			  const struct debug_info *info, int64_t offset, bool interrupted,
			  struct scopes *ret)
{
	uint64_t record = interrupted ? record_of_instruction(target, jvm, info, offset)
				      : find_record(target, jvm, info, offset);
	struct scopes before;

	read_scopes(target, jvm, info, record, ret);
	if (ret->first == SCOPES_MAX || interrupted || offset_of(target, jvm, record) == offset)
		return SCOPES_MAX - ret->first;
	read_scopes(target, jvm, info, record - jvm->at[PC_SIZE], &before);
	return MAX(shared_depth(ret, &before), 1);
}

static bool is_live(struct target *target, const struct jvm *jvm, uint64_t nmethod, uint64_t id)
{
	const uint64_t *at = jvm->at;

	return TARGET_GET(uint8_t, target, nmethod - at[BLOCK_HEADER_SIZE] + at[BLOCK_IS_USED]) &&
	       TARGET_GET(uint16_t, target, nmethod + at[BLOB_HEADER_SIZE]) == at[NMETHOD_SIZE] &&
	       TARGET_GET(uint32_t, target, nmethod + at[NMETHOD_COMPILE_ID]) == id &&
	       target_word(target, nmethod + at[NMETHOD_METHOD]);
}

static bool name_compiled(struct target *target, const struct jvm *jvm, uint64_t nmethod,
			  uint64_t word, bool interrupted, struct reader_answer *answer)
{
	const uint64_t *at = jvm->at, id = word >> HOTSPOT_POSITION_BITS;
	struct debug_info info = read_debug_info(target, jvm, nmethod);
	int64_t offset = (int64_t)(nmethod + (word & HOTSPOT_POSITION_MASK) - info.code);
	struct scopes scopes;
	size_t depth = 0;

	if (!is_live(target, jvm, nmethod, id))
		return false;
	if (offset >= TARGET_GET(int16_t, target, nmethod + at[BLOB_FRAME_COMPLETE]))
		depth = find_scopes(target, jvm, &info, offset, interrupted, &scopes);
	if (!depth) {
		scopes.first = 0;
		scopes.list[depth++] =
			(struct scope){ target_word(target, nmethod + at[NMETHOD_METHOD]), 0 };
	}
	while (depth--) {
		const struct scope *scope = &scopes.list[scopes.first + depth];
		uint64_t method = target_word(target, scope->method + at[METHOD_CONST]);

		if (!method_add_frame(target, jvm, method, scope->index, answer))
			return false;
	}
	/* It may have been freed meanwhile. */
	return is_live(target, jvm, nmethod, id);
}

/* Versions split a group of stubs in different ways: "StubRoutines (2)". */
static bool name_stub(struct target *target, const struct jvm *jvm, uint64_t blob, uint64_t name_at,
		      struct reader_answer *answer)
{
	char text[STUB_NAME_SIZE], name[FRAME_NAME_SIZE];

	if (target_word(target, blob + jvm->at[BLOB_NAME]) != name_at ||
	    !target_read_text(target, name_at, text, sizeof(text)))
		return false;
	*(strstr(text, " (") ?: strchr(text, '\0')) = '\0';
	snprintf(name, sizeof(name), "[%s]", text);
	answer_add(answer, name, "", 0);
	return true;
}

bool hotspot_name(struct target *target, const struct runtime_build *build, const uint64_t words[2],
		  struct reader_answer *answer)
{
	const struct jvm *jvm = RUNTIME_WORDS_AS(const struct jvm, build->reader_words);
	uint64_t address = words[0] & ~HOTSPOT_KIND_MASK, kind = words[0] & HOTSPOT_KIND_MASK;

	switch (kind) {
	case HOTSPOT_INTERPRETED:
		return name_interpreted(target, jvm, address, words[1], answer);
	case HOTSPOT_COMPILED:
	case HOTSPOT_INTERRUPTED:
		return name_compiled(target, jvm, address, words[1], kind == HOTSPOT_INTERRUPTED,
				     answer);
	case HOTSPOT_STUB:
		return name_stub(target, jvm, address, words[1], answer);
	default:
		return false;
	}
}
