#include "daemon/collect/processes/commands.h"

#define MOST_PENDING 128
#define FIRST_SWEEP 1024
#define KEEP_UNUSED_NS (10 * NS_PER_MIN)

struct command {
	atomic_uint references;
	atomic_bool pending;
	char *_Atomic found; /* Set once, by the thread that looks. */
	int64_t used_ns;
	char text[]; /* Until then. */
};

struct lookup {
	struct command_lookup request; /* First, so that it leads back here. */
	struct command *command;
	char if_found[COMMAND_SIZE];
};

struct command *command_hold(struct command *command)
{
	if (command)
		command->references++;
	return command;
}

void command_release(struct command *command)
{
	if (!command || --command->references)
		return;
	free(command->found);
	free(command);
}

bool command_is_pending(const struct command *command)
{
	return command && command->pending;
}

const char *command_text(const struct command *command, const char *comm)
{
	const char *found = command ? command->found : comm;

	return found ? found : command->text;
}

static struct command *command_new(const char *text)
{
	size_t size = strlen(text) + 1;
	struct command *command = calloc(1, sizeof(*command) + size);

	if (command) {
		command->references = 1;
		memcpy(command->text, text, size);
	}
	return command;
}

static struct command *command_in(const uint64_t *slot)
{
	return slot ? (struct command *)(uintptr_t)*slot : NULL;
}

static void sweep(struct commands *commands, int64_t unused_since_ns)
{
	struct u64map kept = { 0 };

	u64map_foreach(entry, &commands->by_key) {
		struct command *command = command_in(&entry->value);

		if ((command->references == 1 && command->used_ns <= unused_since_ns) ||
		    u64map_set(&kept, entry->key, entry->value) < 0)
			command_release(command);
	}
	u64map_free(&commands->by_key);
	commands->by_key = kept;
	commands->next_sweep = 2 * kept.count;
}

void commands_age(struct commands *commands)
{
	sweep(commands, clock_ns(CLOCK_MONOTONIC_COARSE) - KEEP_UNUSED_NS);
}

void commands_free(struct commands *commands)
{
	vec_foreach(command, &commands->pending)
		command_release(*command);
	u64map_foreach(entry, &commands->by_key)
		command_release(command_in(&entry->value));
	vec_free(&commands->pending);
	u64map_free(&commands->by_key);
}

size_t commands_pending(struct commands *commands)
{
	size_t kept = 0;

	vec_foreach(command, &commands->pending) {
		if ((*command)->pending)
			commands->pending.items[kept++] = *command;
		else
			command_release(*command);
	}
	return commands->pending.count = kept;
}

/* The command with this key. A new one reads as `text`. */
static struct command *shared_command(struct commands *commands, uint64_t key, const char *text)
{
	struct command *command = command_in(u64map_find(&commands->by_key, key));

	if (!command) {
		if (commands->by_key.count >= MAX(commands->next_sweep, FIRST_SWEEP))
			sweep(commands, INT64_MAX);
		command = command_new(text);
		if (!command || u64map_set(&commands->by_key, key, (uintptr_t)command) < 0)
			return command;
	}
	command->used_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
	return command_hold(command);
}

static struct command *plain_command(struct commands *commands, const char *text)
{
	return shared_command(commands, hash_bytes(text, strlen(text)), text);
}

static void on_found(struct command_lookup *request, const char *text)
{
	struct lookup *lookup = (struct lookup *)request;

	if (text)
		lookup->command->found = strdup(request->path[0] ? lookup->if_found : text);
	lookup->command->pending = false;
	command_release(lookup->command);
	free(lookup);
}

/* Returns false if that has to wait. */
static bool look_up(struct commands *commands, struct command *command,
		    const struct process_header *header, const struct process_rights *rights,
		    const char *path, const char *if_found)
{
	struct lookup *lookup;

	if (commands_pending(commands) >= MOST_PENDING || vec_reserve(&commands->pending, 1) < 0 ||
	    !(lookup = calloc(1, sizeof(*lookup))))
		return false;
	lookup->request.process =
		(struct code_mapping){ .pid = header->pid,
				       .process_start_ns = header->start_ns,
				       .uid = rights->uid,
				       .gid = rights->gid,
				       .mount_namespace = rights->mount_namespace };
	snprintf(lookup->request.path, sizeof(lookup->request.path), "%s", path);
	snprintf(lookup->if_found, sizeof(lookup->if_found), "%s", if_found);
	lookup->request.done = on_found;
	lookup->command = command_hold(command);
	commands->pending.items[commands->pending.count++] = command_hold(command);
	command->pending = true;
	if (!commands->hooks->find_command(commands->hooks->data, &lookup->request))
		on_found(&lookup->request, NULL);
	return true;
}

/* One that a helper makes of the process's arguments as they are now. */
static struct command *private_command(struct commands *commands, const char *text,
				       const struct process_header *header,
				       const struct process_rights *rights)
{
	struct command *command = command_new(text);

	if (command && look_up(commands, command, header, rights, "", ""))
		return command;
	command_release(command);
	return NULL;
}

/* Returns false if the working directory is needed and not known. */
static bool script_path(const struct script_record *record, const char *script,
			char path[static PATH_MAX])
{
	const char *parts = record->directory;
	size_t length = 0;

	if (script[0] != '/' && (size_t)record->directory_size > sizeof(record->directory))
		return false;
	for (size_t end = script[0] == '/' ? 0 : record->directory_size, start; end; end = start) {
		for (start = end - 1; start && parts[start - 1];)
			start--;
		length += (size_t)snprintf(path + length, PATH_MAX - length, "/%.*s",
					   (int)(end - start), parts + start);
	}
	snprintf(path + length, PATH_MAX - length, "/%s", script);
	return true;
}

/* `#!/usr/bin/env python3` hands on a script that the kernel has just opened. */
static bool was_run_by_env(const struct command *before, const char *script)
{
	const char *name = skip_prefix(command_text(before, ""), "env ");

	return name && streq(name, basename(script));
}

static struct command *command_of_script(struct commands *commands,
					 const struct script_record *record, struct command *before)
{
	const char *program = record->exec.program;
	struct argument argument = command_line_argument(
		program, record->arguments, MIN(record->arguments_size, sizeof(record->arguments)));
	char text[COMMAND_SIZE], path[PATH_MAX];
	struct command *command;
	uint64_t key;

	command_format(text, program, argument);
	if (argument.kind == ARGUMENT_CUT
		    ? record->arguments_size <= sizeof(record->arguments)
		    : argument.kind != ARGUMENT_FILE || was_run_by_env(before, argument.text))
		return plain_command(commands, text);
	if (argument.kind == ARGUMENT_CUT || !script_path(record, argument.text, path))
		return private_command(commands, program, &record->exec.header, &record->rights)
			       ?: plain_command(commands, program);
	key = hash_u64(hash_bytes(path, strlen(path))) ^ hash_bytes(program, strlen(program));
	command = shared_command(
		commands, hash_u64(key) ^ hash_bytes(&record->rights, sizeof(record->rights)),
		program);
	if (command && !command->pending && !command->found)
		look_up(commands, command, &record->exec.header, &record->rights, path, text);
	return command;
}

struct command *command_of_exec(struct commands *commands, const struct exec_record *record,
				size_t size, struct command *before)
{
	char text[COMMAND_SIZE];

	if (size >= sizeof(struct script_record))
		return command_of_script(commands, (const struct script_record *)record, before);
	command_format(text, record->program,
		       (struct argument){ record->script[0] ? ARGUMENT_FILE : ARGUMENT_NONE,
					  record->script });
	return plain_command(commands, text);
}

struct command *command_of_running(struct commands *commands, const struct seen_record *record)
{
	const char *comm = record->task.comm;
	bool was_cut = strlen(comm) == COMM_SIZE - 1 && skip_prefix(record->program, comm);

	if (program_is_runtime(record->program) || program_is_runtime(comm))
		return private_command(commands, comm, &record->base.header, &record->rights);
	return plain_command(commands, was_cut ? record->program : comm);
}
