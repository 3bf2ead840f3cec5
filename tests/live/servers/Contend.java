import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.ReentrantLock;

/** Rests with an idle pool. For each line of input, six threads queue for the lock that it names. */
public class Contend {
    static final Object monitor = new Object();
    static final ReentrantLock lock = new ReentrantLock();

    static void hold() {
        try {
            Thread.sleep(200);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    static void fight(String kind) {
        while (true) {
            if (kind.equals("monitor")) {
                synchronized (monitor) {
                    hold();
                }
            } else {
                lock.lock();
                hold();
                lock.unlock();
            }
        }
    }

    public static void main(String[] args) throws Exception {
        ExecutorService idle = Executors.newFixedThreadPool(8);
        ExecutorService busy = Executors.newFixedThreadPool(6);
        for (int i = 0; i < 8; i++) {
            idle.submit(() -> { });
            busy.submit(() -> { });
        }
        System.gc();
        System.out.println("ready");
        java.util.Scanner input = new java.util.Scanner(System.in);
        while (true) {
            String[] words = input.nextLine().split(" ");
            for (int i = 0; i < 6; i++) {
                if (words[1].equals("pool")) {
                    busy.submit(() -> fight(words[0]));
                } else {
                    new Thread(() -> fight(words[0]), words[1]).start();
                }
            }
        }
    }
}
