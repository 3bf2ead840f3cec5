/* profctl: asks profd about the past of this machine. */
#include "cli/cmdline/cli.h"
#include "cli/cmdline/complete.h"

int main(int argc, char **argv)
{
	json_watch_allocations();
	if (argc < 2 || !streq(argv[1], "__complete"))
		return cli_main(argc, argv);
	complete(argv + 2);
	return 0;
}
