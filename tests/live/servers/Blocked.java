/** Three threads queue for a monitor. With the argument "deadlock", two take two monitors crosswise. */
public class Blocked {
    static final Object first = new Object(), second = new Object();

    static void doze(int ms) {
        try {
            Thread.sleep(ms);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    static void planted() {
        doze(400);
    }

    static void holder() {
        while (true) {
            synchronized (first) {
                planted();
            }
            doze(20);
        }
    }

    static void victim() {
        while (true) {
            synchronized (first) {
                doze(1);
            }
            doze(5);
        }
    }

    static void cross(Object held, Object wanted) {
        synchronized (held) {
            planted();
            synchronized (wanted) {
                doze(1);
            }
        }
    }

    public static void main(String[] args) {
        if (args.length > 0) {
            new Thread(() -> cross(first, second), "left").start();
            new Thread(() -> cross(second, first), "right").start();
        } else {
            new Thread(Blocked::holder, "holder").start();
            for (int i = 0; i < 3; i++) {
                new Thread(Blocked::victim, "victim").start();
            }
        }
        System.out.println("ready");
    }
}
