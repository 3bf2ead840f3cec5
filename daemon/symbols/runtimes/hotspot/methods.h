/* The name, file and line of a Java method. */
#pragma once

#include "daemon/symbols/runtimes/hotspot/structs.h"

/* Bytes that hold numbers in HotSpot's UNSIGNED5 coding. Past their end they read as 0. */
struct number_stream {
	const uint8_t *at, *end;
	uint32_t major;
};

uint32_t number_stream_next(struct number_stream *stream);

/* Adds the frame of a ConstMethod at a bytecode index. False if no method is at that address. */
bool method_add_frame(struct target *target, const struct jvm *jvm, uint64_t method, int32_t index,
		      struct reader_answer *answer);
