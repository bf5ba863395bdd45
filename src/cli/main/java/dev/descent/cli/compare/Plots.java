package dev.descent.cli.compare;

import dev.descent.cli.compare.Landscape.Window;
import java.awt.BasicStroke;
import java.awt.Color;
import java.awt.Font;
import java.awt.Graphics2D;
import java.awt.Rectangle;
import java.awt.geom.Ellipse2D;
import java.awt.image.BufferedImage;
import java.text.DecimalFormat;
import java.util.List;
import org.jfree.chart.JFreeChart;
import org.jfree.chart.axis.LogAxis;
import org.jfree.chart.axis.NumberAxis;
import org.jfree.chart.plot.XYPlot;
import org.jfree.chart.renderer.xy.XYLineAndShapeRenderer;
import org.jfree.chart.ui.RectangleEdge;
import org.jfree.data.xy.XYSeries;
import org.jfree.data.xy.XYSeriesCollection;

/** Draws the trajectories on one landscape. A method has the same colour in every picture. */
record Plots(Landscape landscape, List<Trajectory> trajectories) {
  private static final int PANEL_WIDTH = 340;
  private static final int PANEL_HEIGHT = 270;
  private static final int COLUMNS = 4;

  /** Lower losses, zero among them, are drawn as this. */
  private static final double FLOOR = 1e-10;

  private static final Font TITLE = new Font(Font.SANS_SERIF, Font.BOLD, 14);
  private static final int[] COLORS = {
    0xd62728, 0x1f62c4, 0x17a5bd, 0xe68a00, 0x2c962c, 0x8c564b, 0x8a45c8, 0x111111, 0x9a9a12,
    0xe0449e, 0x0b6b5d, 0x7f7f7f
  };

  /** Returns one panel for each method, with its path over the contours. */
  BufferedImage paths() {
    int columns = Math.min(COLUMNS, trajectories.size());
    int height = PANEL_HEIGHT * Math.ceilDiv(trajectories.size(), columns);
    BufferedImage image =
        new BufferedImage(PANEL_WIDTH * columns, height, BufferedImage.TYPE_INT_RGB);
    BufferedImage contours = Contours.paint(landscape, PANEL_WIDTH, PANEL_HEIGHT);
    Graphics2D graphics = image.createGraphics();
    graphics.fillRect(0, 0, image.getWidth(), height);
    for (int i = 0; i < trajectories.size(); i++) {
      Rectangle area =
          new Rectangle(
              i % columns * PANEL_WIDTH, i / columns * PANEL_HEIGHT, PANEL_WIDTH, PANEL_HEIGHT);
      panel(trajectories.get(i), contours).draw(graphics, area);
    }
    graphics.dispose();
    return image;
  }

  /** Returns every method's loss against the gradients that it has used. */
  BufferedImage losses() {
    XYSeriesCollection curves = new XYSeriesCollection();
    XYLineAndShapeRenderer renderer = new XYLineAndShapeRenderer(true, false);
    for (Trajectory trajectory : trajectories) {
      XYSeries curve = new XYSeries(trajectory.method().title());
      trajectory
          .points()
          .forEach(point -> curve.add(point.gradients(), Math.max(point.loss(), FLOOR)));
      renderer.setSeriesPaint(curves.getSeriesCount(), color(trajectory));
      renderer.setSeriesStroke(curves.getSeriesCount(), new BasicStroke(2));
      curves.addSeries(curve);
    }
    LogAxis loss = new LogAxis("loss");
    loss.setStandardTickUnits(NumberAxis.createIntegerTickUnits());
    loss.setNumberFormatOverride(new DecimalFormat("0E0"));
    XYPlot plot = new XYPlot(curves, new NumberAxis("gradients"), loss, renderer);
    JFreeChart chart = chart(landscape.title(), plot, true);
    chart.getLegend().setPosition(RectangleEdge.RIGHT);
    return chart.createBufferedImage(3 * PANEL_WIDTH, 440, BufferedImage.TYPE_INT_RGB, null);
  }

  private JFreeChart panel(Trajectory trajectory, BufferedImage contours) {
    XYSeries path = new XYSeries("path", false);
    trajectory.points().forEach(point -> path.add(point.x(), point.y()));
    XYSeries end = new XYSeries("end");
    end.add(path.getDataItem(path.getItemCount() - 1));
    XYSeriesCollection series = new XYSeriesCollection(end);
    series.addSeries(path);
    XYLineAndShapeRenderer renderer = new XYLineAndShapeRenderer(true, true);
    renderer.setSeriesPaint(0, Color.BLACK);
    renderer.setSeriesShape(0, new Ellipse2D.Double(-3.5, -3.5, 7, 7));
    renderer.setSeriesPaint(1, color(trajectory));
    renderer.setSeriesShape(1, new Ellipse2D.Double(-1.5, -1.5, 3, 3));

    Window window = landscape.window();
    XYPlot plot =
        new XYPlot(
            series,
            axis(window.left(), window.right()),
            axis(window.bottom(), window.top()),
            renderer);
    plot.setBackgroundImage(contours);
    plot.setBackgroundImageAlpha(1);
    plot.setDomainGridlinesVisible(false);
    plot.setRangeGridlinesVisible(false);
    return chart(
        "%s: loss %.2g".formatted(trajectory.method().title(), trajectory.loss()), plot, false);
  }

  private static NumberAxis axis(double from, double to) {
    NumberAxis axis = new NumberAxis();
    axis.setRange(from, to);
    return axis;
  }

  private static JFreeChart chart(String title, XYPlot plot, boolean legend) {
    JFreeChart chart = new JFreeChart(title, TITLE, plot, legend);
    chart.setBackgroundPaint(Color.WHITE);
    return chart;
  }

  @SuppressWarnings("EnumOrdinal") // Any assignment of distinct colours will do.
  private static Color color(Trajectory trajectory) {
    return new Color(COLORS[trajectory.method().ordinal() % COLORS.length]);
  }
}
