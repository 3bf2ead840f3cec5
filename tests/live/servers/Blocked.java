/** Three threads queue for a monitor. Two more take two other monitors crosswise. */
public class Blocked {
    static final Object first = new Object(), left = new Object(), right = new Object();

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
        new Thread(() -> cross(left, right), "left").start();
        new Thread(() -> cross(right, left), "right").start();
        new Thread(Blocked::holder, "holder").start();
        for (int i = 0; i < 3; i++) {
            new Thread(Blocked::victim, "victim").start();
        }
        System.out.println("ready");
    }
}
