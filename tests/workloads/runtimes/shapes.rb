# Loops with known stacks. Usage: shapes.rb SHAPE [SECONDS OF CPU]

def spin(rounds)
  total = number = 0
  while number < rounds
    total += number * number
    number += 1
  end
  total
end

module Shop
  module Discount
    def discount = spin(200_000)
  end
end

class Cart
  include Shop::Discount
  @limit = "not its name"

  def self.create = new.discount

  def total(rounds)
    [1, 2, 3].each do
      spin(rounds)
    end
  end

  def tax(rounds)
    "a" =~ /a/ # This moves the method's entry out of its frame.
    spin(rounds)
  end

  def größe = [1].map { [2].each { spin(20_000) } }

  define_method(:defined) { spin(20_000) }
end

# Its length varies, so that on no machine does it keep in step with the samples.
def split
  rounds = rand(5_000..15_000)
  Cart.new.total(rounds)
  Cart.new.tax(rounds)
end

def names = Cart.create
def nested = Cart.new.größe
def defined = Cart.new.defined

NAMELESS = Class.new { def hidden = spin(20_000) }.new
def anonymous = NAMELESS.hidden

def rescuing
  raise "planted"
rescue RuntimeError
  spin(200_000)
end

def in_fiber = loop { Fiber.yield spin(50_000) }
def fiber = (@fiber ||= Fiber.new { in_fiber }).resume

def extension
  require "zlib" unless @data
  Zlib.deflate(@data ||= Random.bytes(300_000))
end

def callback = (@numbers ||= (1..2000).to_a.shuffle).sort { |left, right| left <=> right }

def regex = /\A(a|aa)+\1b/.match?("#{"a" * 22}cb")

def collector
  @heap ||= Array.new(200_000) { [] }
  GC.start
end

def recurse(depth) = depth.zero? ? spin(50_000) : [1].each { recurse(depth - 1) }
def deep = recurse(40)
def bottomless = recurse(400)

# Its calls, in lines 2, 103 and 304, lie in different parts of the index that Ruby keeps lines in.
CALL = "  spin(100_000)\n"
FILLER = "  @count = [1, 2].size\n"
eval "def long\n#{CALL}#{FILLER * 100}#{CALL}#{FILLER * 200}#{CALL}end", binding, "long.rb", 1

def lines
  @count = 0
  long # line: long call
end

# Under YJIT most of its time goes to compiling, which the code that it has compiled calls for.
def compiling
  object = eval("Class.new { def fresh(n) = #{(1..50).map { "(n > #{_1} ? 1 : 2)" }.join(" + ")} }").new
  100.times { object.fresh(_1) }
end

def worker = loop { spin(10_000) }
def sleeper(queue) = queue.pop

def threads
  queue = Queue.new
  20.times { Thread.new { sleeper(queue) } }
  Thread.new(Queue.new, &:pop)
  Thread.new { worker }
  sleep
end

def forked = Process.wait(fork { worker })

def even(object) = object.under_even
def odd(object) = object.under_odd

# Each method is soon freed, and another takes its address.
def replaced
  %w[even odd].each do |name|
    send(name, eval("Class.new { def under_#{name} = spin(1_000_000) }").new)
    GC.start
  end
end

# Writes the manual of a part of Ruby's library, in the current folder.
def rdoc
  require "rdoc/rdoc"
  sources = %w[fileutils.rb set.rb net/http.rb].map { File.join(RbConfig::CONFIG["rubylibdir"], _1) }
  RDoc::RDoc.new.document(["--quiet", "--output", "manual#{@runs = @runs.to_i + 1}", *sources])
end

def main
  limit = ARGV[1]&.to_f
  send(ARGV[0]) until limit && Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) > limit
end

main
