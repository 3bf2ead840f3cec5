// Every fourth call of may_fail() throws. Then it waits, outside any call, for its input to end.
#include <cstdio>
#include <stdexcept>
#include <string>

extern "C" __attribute__((noinline)) long may_fail(long n)
{
	std::string text(100 + n, 'x');

	if (n % 4 == 3)
		throw std::runtime_error(text);
	return static_cast<long>(text.size());
}

int main()
{
	long sum = 0;

	for (long i = 0; i < 100; i++) {
		try {
			sum += may_fail(i);
		} catch (const std::exception &) {
			sum += 1000000;
		}
	}
	std::printf("%ld\n", sum);
	std::fflush(stdout);
	return std::getchar() != EOF;
}
