import javax.tools.ToolProvider;

/** Runs javac with its arguments, again and again until its input ends. */
public class Compile {
    public static void main(String[] arguments) {
        new Thread(() -> {
            try {
                System.in.read();
            } catch (java.io.IOException e) {
                e.printStackTrace();
            }
            System.exit(0);
        }).start();
        while (ToolProvider.getSystemJavaCompiler().run(null, null, null, arguments) == 0) { }
        System.exit(1);
    }
}
