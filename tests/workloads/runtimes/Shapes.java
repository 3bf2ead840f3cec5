package com.shop;

import java.lang.reflect.Constructor;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.concurrent.locks.LockSupport;
import java.util.zip.Deflater;

/** Runs for ever in the shape that its first argument names, or for the seconds in its second. */
public class Shapes {
    static volatile long sink;
    static long unit = 2000;
    static long deadline = Long.MAX_VALUE;

    static boolean goesOn() {
        return System.currentTimeMillis() < deadline;
    }

    /** Its bound is a long that C2 cannot know, so that the loop keeps a safepoint. */
    public static void spin(long rounds) {
        long value = sink;
        for (long i = 0; i < rounds; i++) value = value * 31 + (value >>> 7) + i; // the loop
        sink = value;
    }

    static void split() {
        Cart cart = new Cart();
        while (goesOn()) {
            cart.total();
            cart.tax();
        }
    }

    static void größe() {
        spin(10000);
    }

    static void names() {
        Runnable task = () -> größe();
        while (goesOn()) task.run();
    }

    static void recurse(int depth) {
        if (depth == 0) spin(100000);
        else recurse(depth - 1);
    }

    static void deep(int depth) {
        while (goesOn()) recurse(depth);
    }

    static int fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    /** Most of its time is in entering and leaving methods. */
    static void calls() {
        while (goesOn()) sink = fibonacci(12);
    }

    static void extension() {
        byte[] input = new byte[1 << 16], output = new byte[1 << 17];
        new java.util.Random(1).nextBytes(input);
        Deflater deflater = new Deflater();
        while (goesOn()) {
            deflater.reset();
            deflater.setInput(input);
            deflater.finish();
            deflater.deflate(output);
        }
    }

    /** In tests/live/java.py. It calls compare(). */
    static native void callBack();

    static void compare() {
        spin(10000);
    }

    static void callback() {
        System.load(System.getProperty("library"));
        while (goesOn()) callBack();
    }

    static void copy(long[] from, long[] to) {
        System.arraycopy(from, 0, to, 0, from.length);
    }

    static void stub() {
        long[] from = new long[4096], to = new long[4096];
        while (goesOn()) copy(from, to);
    }

    static class Price {
        int amount() { return 1; }
    }

    static class Discount extends Price {
        int amount() { return 2; }
    }

    static Price price = new Price();

    /** Loading Discount voids the code of optimistic(), which takes Price to have no subclass. */
    static void invalidate(boolean now) throws Exception {
        if (!now) return;
        Class.forName("com.shop.Shapes$Discount");
        while (goesOn()) spin(10000);
    }

    static void voided(boolean now) throws Exception {
        invalidate(now);
    }

    static void optimistic(boolean now) throws Exception {
        voided(now);
        sink += price.amount();
    }

    static void deoptimized() throws Exception {
        for (int i = 0; i < 100000; i++) optimistic(false);
        optimistic(true);
    }

    /** Loads a class afresh, and runs it. Nothing refers to it afterwards. */
    static class Loader extends ClassLoader {
        void run(String name) throws Exception {
            byte[] code = Files.readAllBytes(Paths.get(System.getProperty("java.class.path"), "com/shop", name + ".class"));
            Constructor<?> constructor = defineClass(null, code, 0, code.length).getDeclaredConstructor();
            constructor.setAccessible(true);
            ((Runnable) constructor.newInstance()).run();
        }
    }

    static void loadOne() throws Exception {
        new Loader().run("One");
    }

    static void loadTwo() throws Exception {
        new Loader().run("Two");
    }

    static void replaced() throws Exception {
        while (goesOn()) {
            loadOne();
            System.gc();
            loadTwo();
            System.gc();
        }
    }

    static void sleeper() {
        while (goesOn()) LockSupport.park();
    }

    static void threads() {
        new Thread(Shapes::sleeper).start();
        split();
    }

    /** It has more arguments than fit in registers. */
    static void yielding(int depth, int a, int b, int c, int d, int e, int f) {
        if (depth > 0) {
            yielding(depth - 1, a, b, c, d, e, f);
        } else {
            Thread.yield();
            spin(200000);
        }
    }

    static void request() {
        while (goesOn()) yielding(40, 0, 0, 0, 0, 0, 0);
    }

    static void virtual() throws Exception {
        Runnable task = Shapes::request;
        ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task)).join();
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments.length > 1) deadline = System.currentTimeMillis() + (long) (1000 * Double.parseDouble(arguments[1]));
        switch (arguments[0]) {
            case "split": split(); break;
            case "names": names(); break;
            case "deep": deep(200); break;
            case "bottomless": deep(2000); break;
            case "calls": calls(); break;
            case "extension": extension(); break;
            case "callback": callback(); break;
            case "stub": stub(); break;
            case "deoptimized": deoptimized(); break;
            case "replaced": replaced(); break;
            case "threads": threads(); break;
            case "virtual": virtual(); break;
            default: throw new IllegalArgumentException(arguments[0]);
        }
    }
}

class Cart {
    void total() {
        Shapes.spin(3 * Shapes.unit);
    }

    void tax() {
        Shapes.spin(Shapes.unit);
    }
}

class One implements Runnable {
    public void run() {
        Shapes.spin(1000000);
    }
}

class Two implements Runnable {
    public void run() {
        Shapes.spin(1000000);
    }
}
