// boost_fiber SECONDS: spins in a fiber of Boost.Context, through the two calls under all its classes.
#include <boost/context/detail/fcontext.hpp>
#include <cstdlib>
#include <ctime>

namespace context = boost::context::detail;

extern "C" __attribute__((noinline)) void spin()
{
	for (long i = 0; i < 1000000; i++)
		__asm__ volatile("");
}

extern "C" void fiber_main(context::transfer_t from)
{
	for (;;) {
		spin();
		from = context::jump_fcontext(from.fctx, nullptr);
	}
}

int main(int, char **argv)
{
	static char stack[1 << 16];
	context::fcontext_t fiber = context::make_fcontext(stack + sizeof(stack), sizeof(stack), fiber_main);

	while (std::clock() < std::atof(argv[1]) * CLOCKS_PER_SEC)
		fiber = context::jump_fcontext(fiber, nullptr).fctx;
}
