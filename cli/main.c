/* profctl: asks profd about the past of this machine. */
#include "cli/cmdline/cli.h"
#include "cli/cmdline/complete.h"
#include "cli/commands/commands.h"

int main(int argc, char **argv)
{
	json_watch_allocations();
	if (argc < 2 || !streq(argv[1], "__complete"))
		return cli_main(all_commands, argc, argv);
	complete(all_commands, argv + 2);
	return 0;
}
