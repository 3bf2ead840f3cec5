#include "cli/render/listing.h"

#include <inttypes.h>

#include "cli/render/keys.h"
#include "lib/decoder.h"
#include "lib/u64map.h"

struct listing {
	const json_t *reply;
	uint64_t address;
	size_t size, next_place, next_line;
	struct u64map targets; /* From "at" to the index in "targets". */
	struct u64map jumped_to;
};

static void listing_free(struct listing *listing)
{
	u64map_free(&listing->targets);
	u64map_free(&listing->jumped_to);
}

static const json_t *item(const struct listing *listing, const char *list, size_t index)
{
	return json_array_get(json_object_get(listing->reply, list), index);
}

static const json_t *target_of(const struct listing *listing, size_t at,
			       const struct instruction_field *field)
{
	const uint64_t *index = field->size ? u64map_find(&listing->targets, at + field->at) : NULL;

	return index ? item(listing, "targets", *index) : NULL;
}

static const char *target_name(const json_t *target)
{
	return *json_text(target, "name") || !json_flag(target, "hidden")
		       ? json_text(target, "name")
		       : "a kernel address";
}

static json_t *text_of(const struct listing *listing, size_t at, const struct instruction *it)
{
	const json_t *immediate = target_of(listing, at, &it->immediate);
	const json_t *named = immediate ? immediate : target_of(listing, at, &it->displacement);
	const char *name = target_name(named), *last = strrchr(it->operands, ' ');

	/* The target is the last operand, and on arm64 others may come before it. */
	if (it->immediate.relative && *target_name(immediate))
		return json_sprintf("%-7s %.*s%s", it->mnemonic,
				    last ? (int)(last + 1 - it->operands) : 0, it->operands, name);
	if (*name)
		return json_sprintf("%-7s %s  # %s%s", it->mnemonic, it->operands, name,
				    json_flag(named, "hidden") ? ", shown as 0" : "");
	return *it->operands ? json_sprintf("%-7s %s", it->mnemonic, it->operands)
			     : json_string(it->mnemonic);
}

static int add_position(struct listing *listing, size_t at, json_t *row)
{
	const json_t *line;

	while ((line = item(listing, "lines", listing->next_line)) &&
	       json_u64(line, "offset") <= at)
		listing->next_line++;
	line = listing->next_line ? item(listing, "lines", listing->next_line - 1) : NULL;
	return line && json_object_update_missing(row, (json_t *)line) < 0 ? -ENOMEM : 0;
}

static int add_row(struct listing *listing, size_t at, const struct instruction *it, json_t *rows)
{
	struct figure field = value_field(listing->reply, "");
	uint64_t samples = 0, value = 0, to = it->immediate.value - listing->address;
	uint64_t address = listing->address + at;
	const json_t *place;
	json_t *row;

	while ((place = item(listing, "places", listing->next_place)) &&
	       json_u64(place, "offset") < at + it->size) {
		samples += json_u64(place, "samples");
		value += json_u64(place, field.text);
		listing->next_place++;
	}
	row = json_pack("{sI sI so sI sI sf}", "offset", (json_int_t)at, "address",
			(json_int_t)address, "text", text_of(listing, at, it), "samples",
			(json_int_t)samples, field.text, (json_int_t)value, "percent",
			100 * (double)value /
				MAX(reply_value(listing->reply, listing->reply, "self"), 1));
	if (json_push(rows, row) < 0)
		return -ENOMEM;
	if (it->kind == INSTRUCTION_JUMP && it->immediate.relative && to < listing->size &&
	    !target_of(listing, at, &it->immediate) &&
	    (json_put(row, "jumps_to", json_integer((json_int_t)to)) < 0 ||
	     u64map_set(&listing->jumped_to, to, 1) < 0))
		return -ENOMEM;
	return add_position(listing, at, row);
}

int listing_make(json_t *reply, struct error *error)
{
	static const char *const replaced[] = { "code", "places", "targets", "lines" };
	const char *hex = json_text(reply, "code");
	__cleanup(listing_free) struct listing listing = { reply, json_u64(reply, "address"),
							   .size = strlen(hex) / 2 };
	__cleanup(decoder_freep) struct decoder *decoder = NULL;
	__autofree uint8_t *bytes = malloc(listing.size + 1);
	struct instruction instruction = { 0 };
	json_auto_t *rows = json_array();
	int r = bytes ? decoder_new((uint16_t)json_u64(reply, "machine"), &decoder, error)
		      : -ENOMEM;
	json_t *each;
	size_t i;

	for (i = 0; i < listing.size && r == 0; i++)
		bytes[i] = (uint8_t)strtoul((char[]){ hex[2 * i], hex[2 * i + 1], 0 }, NULL, 16);
	json_array_foreach(json_object_get(reply, "targets"), i, each)
		if (r == 0)
			r = u64map_set(&listing.targets, json_u64(each, "at"), i);
	for (size_t at = 0; at < listing.size && r == 0; at += instruction.size) {
		decoder_next(decoder, bytes + at, listing.size - at, listing.address + at,
			     &instruction);
		r = add_row(&listing, at, &instruction, rows);
	}
	json_array_foreach(rows, i, each)
		if (r == 0)
			r = json_put(each, "jump_target",
				     json_boolean(u64map_find(&listing.jumped_to,
							      json_u64(each, "offset"))));
	for (i = 0; i < ARRAY_SIZE(replaced); i++)
		json_object_del(reply, replaced[i]);
	return r < 0 ? r : json_put(reply, "rows", TAKE(rows));
}
