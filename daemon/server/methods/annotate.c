/* io.profd.annotate: the code of a sampled function. */
#include "daemon/query/annotate.h"
#include "daemon/server/method.h"

#define PROCESSES_LISTED 64

EMBED(annotate_description, "include/varlink/io.profd.annotate.varlink");

static json_t *hexadecimal(const struct function_code *code)
{
	__autofree char *text = calloc(code->size + 1, 2);

	for (size_t i = 0; text && i < code->size; i++)
		snprintf(text + 2 * i, 3, "%02x", code->bytes[i]);
	return json_string(text);
}

static void put_code(json_t *reply, const struct query *query, const struct annotated_code *it)
{
	const struct object *object =
		dict_object(query->dict, dict_frame(query->dict, it->frame)->object);
	json_t *places = put_list(reply, "places"), *targets = put_list(reply, "targets");
	json_t *lines = put_list(reply, "lines");
	bool kernel = object->kind == OBJECT_KERNEL;

	PUT(reply, STRING("dso", query, object->name), STRING("path", query, object->path),
	    STRING("build_id", query, object->build_id), FLAG("in_kernel", kernel),
	    NUMBER("address", kernel ? 0 : it->code.address), NUMBER("machine", it->code.machine),
	    FIELD("code", hexadecimal(&it->code)));
	if (it->lines.count)
		PUT(reply, NUMBER("lines_owner", it->lines_owner));
	vec_foreach(instruction, &it->instructions)
		APPEND(places, NUMBER("offset", instruction->offset),
		       NUMBER("samples", instruction->count),
		       VALUE("", query->signal, instruction->value));
	vec_foreach(target, &it->targets)
		APPEND(targets, NUMBER("at", target->offset), STRING("name", query, target->name),
		       FLAG("hidden", target->hidden));
	vec_foreach(line, &it->lines)
		APPEND(lines, NUMBER("offset", line->offset), STRING("file", query, line->file),
		       NUMBER("line", line->line), STRING("inlined", query, line->inlined));
}

static void put_lines(json_t *reply, struct query *query, const struct annotated_lines *it)
{
	const struct object *source = dict_object(query->dict, it->object);
	json_t *rows = put_list(reply, "rows"), *processes = put_list(reply, "processes");

	PUT(reply, STRING("dso", query, source->name), STRING("path", query, source->path),
	    STRING("language", query, source->runtime), VALUE("self", query->signal, it->self),
	    VALUE("children", query->signal, it->value),
	    VALUE("unplaced", query->signal, it->unplaced), NUMBER("first_ns", it->first_ns));
	vec_foreach(line, &it->lines)
		APPEND(rows, NUMBER("line", line->line), NUMBER("samples", line->count),
		       VALUE("", query->signal, line->value),
		       PERCENT("percent", line->value, it->value),
		       VALUE("self", query->signal, line->self),
		       PERCENT("self_percent", line->self, it->value));
	for (size_t i = 0; i < MIN(it->processes.count, PROCESSES_LISTED); i++) {
		json_t *process = json_object();

		put_labels(process, query, it->processes.items[i].labels, ANNOTATE_LABELS);
		json_push(processes, process);
	}
}

static int method_function(struct request *request, struct query *query, json_t *reply,
			   struct error *error)
{
	struct annotation annotation;
	int r = query_annotate(query, json_text(request->parameters, "symbol"),
			       json_string_value(parameter(request->parameters, "in")), &annotation,
			       error);

	if (r < 0)
		return r;
	put_totals(reply, query, &annotation.total);
	put_candidates(reply, query, &annotation.function, annotation.total.value);
	if (!annotation.code.instructions.count && !annotation.lines.lines.count)
		return 0;
	PUT(reply, STRING("symbol", query, annotation.function.matches.items[0].name));
	if (annotation.lines.lines.count) {
		put_lines(reply, query, &annotation.lines);
		return 0;
	}
	PUT(reply, VALUE("self", query->signal, annotation.self),
	    VALUE("unplaced", query->signal, annotation.unplaced));
	put_code(reply, query, &annotation.code);
	return json_object_get(reply, "code") ? 0 : -ENOMEM;
}

static const struct method methods[] = {
	{ "Function", .query = method_function },
	{ 0 },
};

const struct interface annotate_interface = { "io.profd.annotate", annotate_description, methods };
