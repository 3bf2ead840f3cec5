/* The `format` file of a tracepoint: its id, and where its fields are. */
#pragma once

#include "include/bpf/latency.h"
#include "lib/util.h"

#define FORMAT_FIELDS_MAX 96
#define FIELD_NAME_SIZE 40

struct event_field {
	char name[FIELD_NAME_SIZE];
	struct field_location
		location; /* FIELD_NONE for an array or a struct, which cannot be read. */
	bool is_pointer, is_device;
	bool negated; /* It is printed with a minus sign, as an errno that is stored positive. */
};

struct event_format {
	uint32_t id;
	size_t count;
	struct event_field field[FORMAT_FIELDS_MAX]; /* Less the common ones. */
};

/* 0 or -EBADMSG. A field that cannot be understood is left out. */
int format_parse(const char *text, struct event_format *ret);
const struct event_field *format_field(const struct event_format *format, const char *name);
