/* Gives stored frames their objects and names, reading only the pages that it needs. */
#pragma once

#include "daemon/store/names.h"
#include "lib/u64map.h"

/* Zero it and set the first four fields. */
struct name_reader {
	struct catalog *catalog;
	struct dict *dict;
	bool offsets;
	bool tolerates_damage; /* A frame whose name is lost is then [unknown], and sets this: */
	bool met_damage;
	struct u64map index; /* From a stored id to a position in `objects`. */
	VEC(struct read_object) objects;
	size_t last;
	VEC(uint8_t *) pages;
	size_t bytes; /* Memory in use. */
};

void name_reader_free(struct name_reader *reader);
/* For `unpacker.frame_of`. */
int64_t name_reader_frame(void *data, const struct stored_frame *stored);
