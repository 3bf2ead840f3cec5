import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Staged MODE THREADS SIZE: a service that is at fault while the file "faulty" exists. */
public class Staged {
    static final Object prices = new Object(), stock = new Object();
    static final List<Object[]> cache = new ArrayList<>();
    static volatile Object page;

    static boolean faulty() {
        return Files.exists(Path.of("faulty"));
    }

    static void reloadPrices(int ms) throws InterruptedException {
        synchronized (prices) {
            Thread.sleep(ms);
        }
    }

    static void transfer(Object from, Object to) throws InterruptedException {
        synchronized (from) {
            Thread.sleep(500);
            synchronized (to) {
                page = to;
            }
        }
    }

    /** Keeps so many small objects alive that each collection is long and frees little. */
    static void cacheResults(int entries) {
        for (int i = 0; i < 20000; i++) {
            Object[] entry = {new int[2], new int[2]};
            if (cache.size() < entries) {
                cache.add(entry);
            } else {
                cache.set((int) (Math.random() * entries), entry);
            }
        }
    }

    static void serve(String mode, int thread, int size) throws InterruptedException {
        while (true) {
            synchronized (prices) {
                page = new byte[1000];
            }
            Thread.sleep(thread == 0 ? 20 : 100);
            if (mode.equals("deadlock") && thread < 2 && faulty()) {
                transfer(thread == 0 ? prices : stock, thread == 0 ? stock : prices);
            } else if (mode.equals("monitor") && thread == 0 && faulty()) {
                reloadPrices(size);
            } else if (mode.equals("collector") && thread == 0 && faulty()) {
                cacheResults(size);
            }
        }
    }

    public static void main(String[] args) {
        for (int i = 0; i < Integer.parseInt(args[1]); i++) {
            int thread = i;
            new Thread(() -> {
                try {
                    serve(args[0], thread, Integer.parseInt(args[2]));
                } catch (InterruptedException e) {
                    throw new IllegalStateException(e);
                }
            }, "worker-" + i).start();
        }
    }
}
