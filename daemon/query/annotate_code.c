#include "daemon/query/annotate_code.h"

#include <inttypes.h>

#include "lib/decoder.h"

#define MAX_BYTES_WITH_ALL_LINES (32 * KIB)
#define KERNEL_HALF UINT64_C(0xff00000000000000)
#define SMALL_NEGATIVES UINT64_C(0xffffffffff000000) /* Errors, masks and stack offsets. */

static int add_target(struct query *query, struct annotated_code *annotated, size_t at,
		      const char *name, uint64_t offset, bool hidden)
{
	uint32_t text = offset ? dict_add_format(query->dict, "%s+0x%" PRIx64, name, offset)
			       : dict_add_string(query->dict, name);

	return array_push(query->pool, &annotated->targets,
			  (struct code_target){ at, text, hidden });
}

struct branch {
	uint32_t at, frame;
};

/* Any byte that could start a direct call or jump is tried; the client knows which ones do. */
static int name_file_targets(struct query *query, const struct frame *function,
			     struct annotated_code *annotated)
{
	const struct function_code *code = &annotated->code;
	__cleanup(vec_free) VEC(struct branch) branches = { 0 };
	struct dict *dict = query->dict;
	int r = 0;

	for (uint32_t at = 0; at + sizeof(int32_t) <= code->size && r == 0; at++) {
		struct frame target = { .object = function->object };
		int64_t offset;

		if (!decoder_guess_branch(code->machine, code->bytes, at, &offset))
			continue;
		target.offset = function->start + (uint64_t)offset;
		if (target.offset - function->start >= code->size && (int64_t)target.offset > 0)
			r = vec_push(&branches,
				     (struct branch){ at, dict_add_frame(dict, &target) });
	}
	if (r < 0 || !branches.count || code->names_hidden ||
	    symbols_name_stored(query->symbols, dict, function->object) < 0)
		return r;
	vec_foreach(branch, &branches) {
		const struct frame *frame = dict_frame(dict, branch->frame);

		if (r == 0 && frame->symbol)
			r = add_target(query, annotated, branch->at,
				       dict_string(dict, frame->symbol),
				       frame->offset - frame->start, false);
	}
	return r;
}

static int name_kernel_field(struct query *query, struct annotated_code *annotated, size_t at,
			     const struct instruction_field *field)
{
	struct function_code *code = &annotated->code;
	bool inside = field->relative && field->value - code->live_address < code->size;
	bool is_address =
		field->relative || (field->value >= KERNEL_HALF && field->value < SMALL_NEGATIVES);
	/* A distance between a module and the kernel tells as much as an address. */
	bool hide = query->asker->uid != 0 && field->size >= sizeof(int32_t);
	uint64_t offset = 0;
	char name[256];

	if (!field->size || inside || !is_address)
		return 0;
	if (field->is_partial ||
	    symbols_kernel_name(query->symbols, field->value, name, sizeof(name), &offset) < 0)
		name[offset = 0] = '\0';
	if (hide)
		instruction_field_clear(field, code->bytes + at);
	return add_target(query, annotated, at + field->at, name, offset, hide);
}

static int name_kernel_targets(struct query *query, struct annotated_code *annotated,
			       struct error *error)
{
	struct function_code *code = &annotated->code;
	__cleanup(decoder_freep) struct decoder *decoder = NULL;
	struct instruction instruction = { 0 };
	int r = decoder_new(code->machine, &decoder, error);

	for (size_t at = 0; at < code->size && r == 0; at += instruction.size) {
		decoder_next(decoder, code->bytes + at, code->size - at, code->live_address + at,
			     &instruction);
		if (instruction.kind == INSTRUCTION_UNKNOWN && query->asker->uid != 0) {
			query_notice(
				query,
				"the code after +0x%zx cannot be searched for kernel addresses, so only root sees it",
				at);
			code->size = at;
			break;
		}
		r = name_kernel_field(query, annotated, at, &instruction.immediate);
		if (r == 0)
			r = name_kernel_field(query, annotated, at, &instruction.displacement);
	}
	return r;
}

/* An entry wherever the position changes. A large function gets lines only where it has samples. */
static int add_lines(struct query *query, const struct frame *function,
		     struct annotated_code *annotated)
{
	bool all = annotated->code.size <= MAX_BYTES_WITH_ALL_LINES;
	size_t count = all ? annotated->code.size : annotated->instructions.count;
	uint32_t *frames = pool_alloc(query->pool, count, sizeof(*frames));
	__cleanup(vec_free) struct source_lines found = { 0 };
	const struct source_line *last = NULL;
	struct dict *dict = query->dict;
	int r;

	if (!frames)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		struct frame frame = *function;

		frame.offset = frame.start + (all ? i : annotated->instructions.items[i].offset);
		frames[i] = dict_add_frame(dict, &frame);
	}
	r = symbols_source_lines(query->symbols, query->asker, dict, frames, count, &found);
	annotated->lines_owner = found.owner;
	vec_foreach(line, &found.list) {
		bool innermost = line == found.list.items || line[-1].frame != line->frame;
		bool inlined = line + 1 < found.list.items + found.list.count &&
			       line[1].frame == line->frame;

		if (r < 0 || !innermost || !line->file ||
		    (all && last && last->file == line->file && last->line == line->line))
			continue;
		last = line;
		r = array_push(query->pool, &annotated->lines,
			       (struct code_line){ dict_frame(dict, frames[line->frame])->offset -
							   function->start,
						   line->file, line->line,
						   inlined ? line->function : 0 });
	}
	return r;
}

int annotate_code(struct query *query, struct annotated_code *annotated, struct error *error)
{
	const struct frame function = *dict_frame(query->dict, annotated->frame);
	int r = dict_frame_is_kernel(query->dict, annotated->frame)
			? name_kernel_targets(query, annotated, error)
			: name_file_targets(query, &function, annotated);

	return r < 0 ? r : add_lines(query, &function, annotated);
}
