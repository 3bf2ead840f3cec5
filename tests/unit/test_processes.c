/* Which argument of a command line may be stored, and how too many processes are summed. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>

#include "daemon/collect/processes/records.h"
#include "daemon/collect/processes/rows.h"
#include "daemon/store/reduce.h"

/* The command of a line whose words have one space between them, if its file exists. */
static void check_command(const char *line, const char *expected)
{
	__autofree char *words = strdup(line);
	char command[COMMAND_SIZE];

	for (char *space = words; (space = strchr(space, ' '));)
		*space++ = '\0';
	command_format(command, words, command_line_argument(words, words, strlen(line) + 1));
	if (!streq(command, expected))
		fail_msg("'%s' gave '%s', not '%s'", line, command, expected);
}

static void the_script_is_found_past_options_that_take_values(void **state)
{
	check_command("bash /etc/cron.daily/rotate-logs.sh --password x", "bash rotate-logs.sh");
	check_command("bash -o pipefail +O extglob --rcfile rc run.sh", "bash run.sh");
	check_command("sh -euo pipefail -- -odd.sh", "sh -odd.sh");
	check_command("python3.11 -W x -Xdev -uW error app.py token", "python3.11 app.py");
	check_command("python3 -um http.server 8000", "python3 http.server");
	check_command("python3 -mpip install https://user:secret@host/x", "python3 pip");
	check_command("node --require hook.js -r b --max-old-space-size=9 server", "node server");
	check_command("node --some-new-flag main.mjs", "node main.mjs");
	check_command("ruby -I lib -rjson -W0 --yjit bin/rails server", "ruby rails");
	check_command("perl -wl -Mstrict -I lib tool.pl", "perl tool.pl");
	check_command("php8.2 -d memory_limit=1G -f job.php", "php8.2 job.php");
	check_command("java -cp a.jar:b.jar -Dpassword=x -ea com.shop.Main x",
		      "java com.shop.Main");
	check_command("java --add-opens a/b=c -jar -Xmx1g /opt/app.jar x", "java app.jar");
	check_command("java @options -jar app.jar", "java app.jar");
	check_command("java -p mods -m shop/com.shop.Main", "java shop/com.shop.Main");
	check_command("java --source 17 Tool.java", "java Tool.java");
}

static void nothing_is_taken_after_code_or_where_it_could_be_a_secret(void **state)
{
	static const char *const lines[] = {
		"mysql -psecret dump.sql",
		"pythonista script.py",
		"bash -c run.sh",
		"bash -lc run.sh",
		"bash -e run.sh",
		"bash -xs run.sh",
		"zsh -oerrexit run.sh secret.sh",
		"bash -o -c run.sh",
		"python3 - secret.py",
		"python3 -Bc code.py",
		"python3 -m pass:word",
		"python3 --unknown value app.py",
		"python3 -Z value app.py",
		"node -p code.js",
		"node --eval=1 secret.js",
		"node --some-new-option secret main.js",
		"node .",
		"perl -lane code.pl",
		"perl -E code.pl",
		"ruby -ne code.rb",
		"php -r code.php",
		"php -- secret.php",
		"java @options Secret",
		"java -cp @path-and-class Secret",
		"java @options --module Secret",
		"java --some-new-option Secret Main",
		"java -Dpassword=two words Main",
		"java -cp Secret",
		"java user:Secret@host",
	};

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		__autofree char *program = strndup(lines[i], strcspn(lines[i], " "));

		check_command(lines[i], program);
	}
}

static void a_word_that_was_cut_short_is_not_taken(void **state)
{
	static const char line[] = "java\0-cp\0x\0com.shop.Main";

	assert_int_equal(command_line_argument("java", line, sizeof(line) - 3).kind, ARGUMENT_CUT);
}

#define LIMITS ((struct process_limits){ 64, 16, 32, 10, 1 })

static void start(struct process_table *table, uint32_t pid, uint32_t parent)
{
	struct fork_record record = { .header = { PROCESS_FORKED, 0, pid, parent, 0, pid } };

	records_apply(table, &record, sizeof(record));
}

static void report(struct process_table *table, enum process_event event, uint32_t pid,
		   uint64_t cpu_ns)
{
	struct exit_record record = { { { event, .pid = pid, .start_ns = pid },
					{ .cpu_ns = cpu_ns } },
				      { .pid = pid },
				      .end_ns = pid + 1 };

	snprintf(record.task.comm, COMM_SIZE, "name%u", pid % 500);
	records_apply(table, &record, sizeof(record));
}

/* The kernel frees each shell before its child, and is late to free anything for a while. */
static void a_storm_keeps_its_totals_and_its_heavy_process_in_few_rows(void **state)
{
	__cleanup(interval_freep) struct interval *interval = interval_new();
	struct process total = { 0 };
	struct collect collect = { 0 };
	struct process_table table;
	uint64_t cpu_ns = 0;
	bool has_heavy = false, has_its_parent = false;

	process_table_init(&table, &collect.hooks, LIMITS);
	start(&table, 1, 0);
	for (uint32_t pid = 2; pid < 20002; pid += 2) {
		uint64_t used_ns = pid == 15000 ? NS_PER_SEC : 100;
		bool late = pid > 3000 && pid < 4000;

		start(&table, pid, 1);
		start(&table, pid + 1, pid);
		report(&table, PROCESS_EXITED, pid + 1, used_ns);
		report(&table, PROCESS_EXITED, pid, 10);
		if (!late) {
			report(&table, PROCESS_FREED, pid, 30);
			report(&table, PROCESS_FREED, pid + 1, used_ns);
		}
		cpu_ns += used_ns + (late ? 10 : 30);
		assert_in_range(table.by_pid.count, 1, LIMITS.tracked);
	}
	report(&table, PROCESS_EXITED, 1, 0);
	assert_int_equal(rows_write(&table, &collect, 0, interval), 0);
	vec_foreach(row, &interval->processes) {
		process_add(&total, row);
		has_heavy |= row->pid == 15001 && row->parent_pid == 15000;
		has_its_parent |= row->pid == 15000;
	}
	assert_int_equal(total.value[PROCESS_CPU_NS], cpu_ns);
	assert_int_equal(total.value[PROCESS_EXITS], 20001);
	assert_int_equal(total.value[PROCESS_FORKS], 20000);
	assert_int_equal(table.untracked, 0);
	assert_true(has_heavy && has_its_parent);
	assert_in_range(interval->processes.count, 10, 50);
	process_table_free(&table);
}

static void a_roll_up_of_any_tree_fits_its_quota_and_keeps_its_totals(void **state)
{
	unsigned int seed = 14;

	for (int round = 0; round < 20; round++) {
		__cleanup(dict_freep) struct dict *dict = dict_new();
		__cleanup(table_release) struct table table = table_empty(TABLE_PROCESSES, dict);
		uint64_t cpu_ns = 0, exits = 0;

		assert_int_equal(table_grow(&table, 1000), 0);
		for (uint32_t i = 0; i < 1000; i++) {
			struct labels labels = { .value[LABEL_COMMAND] = dict_add_format(
							 dict, "c%d",
							 rand_r(&seed) % (1 + round * round)) };
			struct process *row = table_row(&table, i);

			*row = (struct process){ dict_add_labels(dict, &labels), i + 1,
						 .parent_pid =
							 round % 2 ? i : rand_r(&seed) % (i + 1),
						 .started_ns = i };
			row->value[PROCESS_EXITS] = 1;
			cpu_ns += row->value[PROCESS_CPU_NS] = rand_r(&seed) % 3 * NS_PER_SEC;
		}
		assert_int_equal(table_reduce(&table, &(struct quota){ .rows = 100 }), 1);
		assert_in_range(table.rows.count, 20, 100);
		for (size_t i = 0; i < table.rows.count; i++) {
			const struct process *row = table_row(&table, i);
			bool has_parent = !row->parent_pid;

			for (size_t other = 0; other < table.rows.count; other++)
				has_parent |= ((struct process *)table_row(&table, other))->pid ==
					      row->parent_pid;
			assert_true(has_parent);
			cpu_ns -= row->value[PROCESS_CPU_NS];
			exits += row->value[PROCESS_EXITS];
		}
		assert_int_equal(cpu_ns, 0);
		assert_int_equal(exits, 1000);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_script_is_found_past_options_that_take_values),
		cmocka_unit_test(nothing_is_taken_after_code_or_where_it_could_be_a_secret),
		cmocka_unit_test(a_word_that_was_cut_short_is_not_taken),
		cmocka_unit_test(a_storm_keeps_its_totals_and_its_heavy_process_in_few_rows),
		cmocka_unit_test(a_roll_up_of_any_tree_fits_its_quota_and_keeps_its_totals),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
